import gzip
import io
import re
import zipfile

import numpy as np
import pytest
from endf_cases import unresolved_range, write_template

from bmcfit.errors import InputError
from bmcfit.formats.endf import covariances
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import Tab1, partial_reactions
from bmcfit.formats.endf.tape import read_materials
from bmcfit.formats.endf.unresolved import put_covariance, read_unresolved
from bmcfit.formats.endf.writing import new_material, rounded, write_material

SPAN = Span(20.0, 50.0)
POINTS = np.array([2.0, 12.0, 22.0, 33.0, 45.0, 55.0, 95.0])
INSIDE = (SPAN.low < POINTS) & (SPAN.high > POINTS)


def read(content):
    (material,) = read_materials(content, "tape")
    return material.parsed(2, 3, 32, 33)


@pytest.mark.parametrize(
    ("law", "function"),
    [
        (1, lambda x: np.where(x < 10, 1.0, 3.0)),
        (2, lambda x: 2 + x),
        (3, lambda x: 1 + np.log(x)),
        (4, lambda x: np.exp(-x / 20)),
        (5, lambda x: x**-0.5),
    ],
)
def test_a_curve_keeps_its_law_on_both_sides_of_a_splice(law, function):
    grid = np.array([1.0, 10.0, 100.0])
    old = Tab1.read({"E": list(grid), "xs": list(function(grid)), "NBT": [3], "INT": [law]})
    middle = Tab1.linear(np.array(SPAN), np.array([7.0, 7.0]))
    spliced = Tab1.read(old.below(SPAN.low).then(middle).then(old.above(SPAN.high)).table)
    np.testing.assert_allclose(spliced(POINTS), np.where(INSIDE, 7, function(POINTS)))
    assert spliced.at(SPAN.low, "left") == pytest.approx(function(SPAN.low))
    assert spliced.at(SPAN.low, "right") == 7
    assert spliced(np.array([0.5, 200.0])).tolist() == [0, 0]


def test_rounding_gives_what_the_digits_read_back_as():
    values = np.random.default_rng(0).normal(size=500) * np.geomspace(1e-15, 1e9, 500)
    digits = np.where(np.abs(values) < 1e-9, 5, 6)
    expected = [float(f"{value:.{n}e}") for value, n in zip(values, digits, strict=True)]
    assert rounded(values).tolist() == expected


def test_each_partial_reaction_counts_once():
    present = [1, 2, 3, 4, 18, 19, 51, 91, 102, 103, 600, 800, 203, 251]
    assert partial_reactions(present) == [2, 19, 51, 91, 102, 600, 800]
    assert partial_reactions([1, 2, 4, 18, 103]) == [2, 4, 18, 103]


def at_points(term):
    """A term's covariances between POINTS, by the manual's definition of each LB."""

    def place(key):
        return np.searchsorted(np.array(term[key], float), POINTS) - 1

    def value(energies, key):
        return np.array(term[key], float)[place(energies)]

    kind = term["LB"]
    if kind == 6:
        return np.array(term["F"], float)[np.ix_(place("ER"), place("EC"))]
    if kind == 5:
        rows, k = term["F"], place("E")
        cell = (lambda i, j: rows[min(i, j)][abs(i - j)]) if term["LS"] else lambda i, j: rows[i][j]
        return np.array([[cell(i, j) for j in k] for i in k], float)
    if kind == 8:
        return np.diag(value("E", "F") * np.diff(np.array(term["E"], float))[place("E")])
    first = value("Ek", "Fk")
    if kind in (2, 3):
        return np.outer(first, first if kind == 2 else value("El", "Fl"))
    same = np.equal.outer(place("Ek"), place("Ek")) * first
    return same * np.outer(value("El", "Fl"), value("El", "Fl")) if kind == 4 else same


STEPS = {"LT": 0, "NP": 3, "Ek": [1.0, 10.0, 100.0], "Fk": [0.1, 0.2, 0.0]}
SECOND = {"LT": 3, "NP": 6, "El": [1.0, 30.0, 100.0], "Fl": [0.3, 0.5, 0.0]}
GRID = {"NE": 3, "E": [1.0, 30.0, 100.0]}
TERMS = [
    STEPS | {"LB": 1},
    STEPS | {"LB": 2},
    STEPS | SECOND | {"LB": 3},
    STEPS | SECOND | {"LB": 4},
    GRID | {"LB": 5, "LS": 1, "F": [[0.4, 0.1], [0.3]]},
    GRID | {"LB": 5, "LS": 0, "F": [[0.4, 0.1], [0.2, 0.3]]},
    {"LB": 6, "NER": 2, "NEC": 3, "ER": [1.0, 100.0], "EC": GRID["E"], "F": [[0.1, 0.2]]},
    {"LB": 8, "LT": 0, "NP": 3, "E": GRID["E"], "F": [0.1, 0.2, 0.0]},
]


def material_with(terms, other):
    material = new_material(9237, "U-238", 92, 236.0)
    part = {"XMF1": 0.0, "XLFS1": 0.0, "MAT1": 0, "MT1": other, "NC": 0, "NI": len(terms)}
    section = material.new_section(33, 2, MTL=0, NL=1, subsection=[part | {"ni_subsection": terms}])
    material.files[33] = {2: section}
    return material


@pytest.mark.parametrize("term", TERMS, ids=lambda term: f"LB{term['LB']}")
@pytest.mark.parametrize(
    ("other", "replaced"), [(2, {2}), (4, {2, 4}), (4, {2}), (4, {4}), (4, {1})]
)
def test_removing_a_range_zeroes_its_rows_and_columns_and_nothing_else(term, other, replaced):
    material = material_with([term], other)
    covariances.remove_range(material, replaced, SPAN)
    again = read(write_material(material, []))
    (cleared,) = again.files[33][2]["subsection"][0]["ni_subsection"]
    rows, columns = (~INSIDE | (mt not in replaced) for mt in (2, other))
    np.testing.assert_allclose(at_points(cleared), at_points(term) * np.outer(rows, columns), 1e-6)


@pytest.mark.parametrize("scale", [1e-2, 1e-6])
def test_a_singular_matrix_stays_semidefinite_in_eleven_columns(scale):
    factor = scale * np.random.default_rng(0).normal(size=(150, 3))
    exact = factor @ factor.T
    assert np.linalg.eigvalsh(rounded(exact)).min() < 0
    material = new_material(9237, "U-238", 92, 236.0)
    covariances.put_matrix(material, covariances.FactorRows(9237, np.arange(1.0, 152), {2: factor}))
    again = read(write_material(material, []))
    (term,) = again.files[33][2]["subsection"][0]["ni_subsection"]
    written = covariances.as_block(term).matrix[1:-1, 1:-1]
    assert np.linalg.eigvalsh(written).min() > 0
    np.testing.assert_allclose(written, exact, rtol=1e-3)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text + "\n\n",
        lambda text: text.split("\n", 1)[1],
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: f"{'A library':67}0         0\n" + text.split("\n", 1)[1],
        lambda text: "A label with no numbers\n" + text.split("\n", 1)[1],
        lambda text: text.rsplit("\n", 2)[0],
        lambda text: text + "\x1a",
    ],
)
def test_a_tape_reads_the_same_however_it_was_saved(save, tmp_path):
    text = write_template(tmp_path / "tape").read_text()
    clean, saved = (read_materials(each.encode(), "tape")[0] for each in (text, save(text)))
    assert write_material(saved, []) == write_material(clean, [])


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16"])
@pytest.mark.parametrize("columns", ["Made up", "Made up "], ids=["letters", "bytes"])
def test_a_comment_beyond_ascii_may_fill_its_columns_by_letters_or_bytes(
    encoding, columns, tmp_path
):
    text = write_template(tmp_path / "tape").read_text().replace(columns, "Fröhner")
    assert read(text.encode(encoding)).header["DESCRIPTION"] == ["Frohner".ljust(66)]


def test_a_tape_without_sequence_numbers_is_written_without(tmp_path):
    def unnumbered(content):
        return b"".join(line[:75] + b"\n" for line in content.splitlines())

    content = write_template(tmp_path / "tape").read_bytes()
    expected = unnumbered(write_material(read(content), []))
    assert write_material(read(unnumbered(content)), []) == expected


def test_a_d_may_mark_an_exponent(tmp_path):
    text = write_template(tmp_path / "tape").read_text()
    with_d = re.sub(r"(\d\.\d{5})0([-+]\d)", r"\1D\2", text)
    assert with_d.count("D+") > 50
    assert read(with_d.encode()).files == read(text.encode()).files


def test_a_tape_is_read_from_an_archive(tmp_path):
    content, archive = write_template(tmp_path / "tape").read_bytes(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packing:
        packing.writestr("n_9237.dat", content)
    for packed in (gzip.compress(content), archive.getvalue()):
        assert write_material(read(packed), []) == write_material(read(content), [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: f"  {line}", "columns 67 to 7"),
        (lambda line: line[:40], "ends before its MAT"),
        (lambda line: f"{line[:66]}9238{line[70:]}", "hold MAT 9238, before 9237"),
        (lambda line: f"{line[:70]} 3  1{line[75:]}", "MF3/MT1 comes again"),
        (lambda line: f"{'1,5':>11}{line[11:]}", "in MF3/MT102, malformed number"),
    ],
)
def test_a_damaged_line_is_the_one_that_is_named(damage, cause, tmp_path):
    lines = write_template(tmp_path / "tape").read_text().splitlines()
    index = [line[70:75] for line in lines].index(" 3102") + 3
    lines[index] = damage(lines[index])
    with pytest.raises(InputError, match=f"^tape:{index + 1}: .*{cause}"):
        read("\n".join(lines).encode())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"SPI": 2.0}, "s waves with J = 0.5, which its target spin SPI = 2 cannot form"),
        ({"AP": 0.0}, "lacks a radius"),
        ({"EH": 1e4}, "runs from 20000 to 10000 eV"),
    ],
)
def test_a_fault_of_the_unresolved_range_is_named_with_its_line(change, cause, tmp_path):
    tape = write_template(tmp_path / "tape", lambda files: unresolved_range(files).update(change))
    with pytest.raises(InputError, match=cause) as refusal:
        read_unresolved(read(tape.read_bytes()))
    line = tape.read_text().splitlines()[refusal.value.position.line - 1]
    assert (line[:11], int(line[22:33])) == (" 2.000000+4", 2)


@pytest.mark.parametrize(
    ("record", "field", "value", "cause"),
    [
        (r"6 +5 +2923733102", 5, "", "MF33/MT102, one of the counts"),
        (r"5 +6 +3923733  1", 5, "999999999", "MF33/MT1, "),
        (r" 6.67123456", 0, "6.6x123456", "MF2/MT151"),
    ],
)
def test_damage_that_could_kill_the_parser_is_refused_at_its_place(
    record, field, value, cause, tmp_path
):
    lines = write_template(tmp_path / "tape").read_text().splitlines()
    (index,) = (index for index, line in enumerate(lines) if re.search(record, line))
    line = lines[index]
    lines[index] = f"{line[: 11 * field]}{value:>11}{line[11 * field + 11 :]}"
    with pytest.raises(InputError, match=cause) as refusal:
        read("\n".join(lines).encode())
    named = refusal.value.position.line - 1
    assert named <= index
    assert lines[named][66:75] == line[66:75]


def test_a_material_that_ends_too_soon_is_not_read_in_part(tmp_path):
    lines = write_template(tmp_path / "tape").read_text().splitlines()
    index = [line[70:75] for line in lines].index(" 4  2")
    lines.insert(index, lines[-2])
    with pytest.raises(InputError, match=f"^tape:{index + 2}: .*goes on after"):
        read("\n".join(lines).encode())


def test_mf32_is_refused_beside_a_resolved_range_that_errorr_would_look_for_in_it(tmp_path):
    material = read(write_template(tmp_path / "tape").read_bytes())
    (unresolved,) = read_unresolved(material)
    material.files[2][151]["isotope"][0]["range"][0]["LRF"] = 7
    with pytest.raises(InputError, match="LRF=7"):
        put_covariance(material, unresolved, np.eye(12))


def test_an_older_format_is_named(tmp_path):
    lines = write_template(tmp_path / "tape").read_text().splitlines()
    lines[2:5] = [f"{lines[2][:55]}{0:11}{lines[2][66:]}"]
    with pytest.raises(InputError, match=r"^tape:3: .*ENDF-4"):
        read("\n".join(lines).encode())


def test_a_damaged_tape_is_refused_by_name(tmp_path):
    text = write_template(tmp_path / "tape").read_text()
    for damaged in (
        "",
        "title: a deck\n",
        text[: len(text) // 2],
        text.replace("6.67123456", "6.6x123456"),
    ):
        with pytest.raises(InputError, match=r"^tape(:\d+)?: not .* ENDF-6 tape"):
            read(damaged.encode())
