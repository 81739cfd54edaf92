"""The EXFOR reader, on real entries, on made-up ones and on damaged ones."""

import csv
from contextlib import suppress

import numpy as np
import pytest
from exfor_entries import CAPTURE, TOTAL, entry, record, simple, subentry
from hypothesis import given, settings
from hypothesis import strategies as st

from bmcfit.errors import InputError
from bmcfit.formats.dataset import Role
from bmcfit.formats.exfor.covariance import coded_matrices, matrix_values
from bmcfit.formats.exfor.entry import fortran_number, read_subentries
from bmcfit.formats.exfor.reaction import read_quantity
from bmcfit.formats.exfor.sets import data_sets, find_set
from bmcfit.formats.listing import list_sets, set_as_table


def read(text, number="2", pointer=None):
    return find_set(read_subentries(text.encode(), "e.x4"), number, pointer)


def errors_of(data):
    return {column.name: column.values for column in data.uncertainties}


def test_real_entries_agree_with_two_other_readers(reference_data):
    folder = reference_data / "data" / "exfor"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 100
    for row in rows:
        subentries = read_subentries((folder / row["file"]).read_bytes(), row["file"])
        found = find_set(subentries, row["subentry"], row["pointer"] or None)
        data, errors = found.dataset, errors_of(found.dataset)
        assert found.reaction == row["reaction"]
        assert (found.rows, len(data.value)) == (int(row["n_rows"]), int(row["n_points"]))
        assert (data.unit or "NO-DIM") == row["value_unit"]
        blank = np.full(len(data.value), np.nan)
        is_bin = data.energy_high > data.energy_low
        plus, minus = (errors.get(f"{s}ERR-T", errors.get(f"{s}DATA-ERR", blank)) for s in "+-")
        columns = {
            "energy_eV": np.where(is_bin, np.nan, data.energy_low),
            "energy_low_eV": np.where(is_bin, data.energy_low, np.nan),
            "energy_high_eV": np.where(is_bin, data.energy_high, np.nan),
            "value": data.value,
            # The table leaves out the mean of an asymmetric uncertainty's sides.
            "err_t": np.where(np.isnan(plus), errors.get("ERR-T", blank), np.nan),
            "data_err": np.where(np.isnan(plus), errors.get("DATA-ERR", blank), np.nan),
            "err_s": errors.get("ERR-S", blank),
            "err_plus": plus,
            "err_minus": minus,
        }
        for name, values in columns.items():
            wanted = [float(row[f"{end}_{name}"] or "nan") for end in ("first", "last")]
            np.testing.assert_allclose(values[[0, -1]], wanted, rtol=1e-9, err_msg=found.label)


def test_every_real_subentry_can_be_read(reference_data):
    paths = sorted((reference_data / "data" / "exfor").rglob("*.x4"))
    assert paths
    for path in paths:
        for each in read_subentries(path.read_bytes(), path.name):
            for field in each.fields:
                assert not np.isinf(field.values()).any()
            assert bool(data_sets(each)) == bool(each.codes("REACTION"))
        assert "cannot be read" not in "".join(list_sets(read_subentries(path.read_bytes(), "")))


def test_a_real_coded_covariance_has_the_stated_errors_on_its_diagonal(reference_data):
    data = read((reference_data / "data/exfor/14686.x4").read_text())
    matrix = matrix_values(data, *coded_matrices(data))
    np.testing.assert_allclose(matrix.diagonal() ** 0.5, errors_of(data.dataset)["DATA-ERR"], 1e-5)
    assert matrix[0, 1] == matrix[1, 0] == 8.7030756e-05


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2.5    -03", 2.5e-3),
        ("3.0  E+02", 300),
        ("1.E 2", 100),
        ("-.5+1", -5),
        ("+ 7.", 7),
        ("1.5D-1", 0.15),
        ("12", 12),
        ("1.5 2.5", None),
        ("1.5 2", None),
        ("1.5E", None),
        ("nan", None),
        ("1.E+999", None),
    ],
)
def test_fortran_numbers(text, number):
    assert fortran_number(text) == number


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("92-U-238(N,TOT),,SIG,,AV", "U-238 total"),
        ("92-U-238(N,INL)92-U-238,PAR,SIG", "U-238 inelastic by level"),
        ("95-AM-242-M(N,F),,SIG", "Am-242m fission"),
        ("73-TA-0(N,TOT),,TRN", "Ta-0 total, transmission"),
        ("79-AU-197(N,G)79-AU-198,,SIG,,MXW,DERIV", "Au-197 capture, Maxwellian average"),
        (f"{CAPTURE}/(92-U-235(N,F),,SIG)", "U-238 capture over U-235 fission"),
        ("92-U-235(N,ABS),,ALF,,AV", "U-235 capture over U-235 fission"),
        ("92-U-235(N,ABS),,ALF,,SPA", "U-235 capture over U-235 fission, spectrum averages"),
        ("92-U-235(N,ABS),,ALF,,RES", "None"),
        ("92-U-235(N,ABS),,SIG", "U-235 absorption"),
        ("92-U-235(N,NON),,SIG,,FST", "U-235 nonelastic, spectrum average"),
        ("92-U-235(N,SCT)92-U-235,,SIG", "U-235 scattering"),
        ("92-U-235(N,SCT)92-U-235,PAR,SIG", "None"),
        ("92-U-238(N,SCT)92-U-238,,SIF", "None"),
        ("(92-U-238(N,F),,SIG,,SPA)/(92-U-235(N,F),,SIG,,MXW)", "None"),
        ("(92-U-238(N,F),,SIG,,SPA)/(92-U-235(N,F),,SIG)", "None"),
        ("(92-U-233(N,ABS),,ALF)/(92-U-235(N,ABS),,ALF)", "None"),
        (f"{CAPTURE}//(92-U-235(N,F),,SIG)", "None"),
        (f"{CAPTURE}+{TOTAL}", "None"),
        ("79-AU-197(N,G)79-AU-198-M,,SIG", "None"),
        ("79-AU-197(N,G)79-AU-198,PAR,SIG", "None"),
        ("79-AU-197(N,G)79-AU-198,,SIG,,REL", "None"),
        ("79-AU-197(N,G)79-AU-198,,SIG,,MXW/FCT", "None"),
        ("79-AU-197(P,G)80-HG-198,,SIG", "None"),
        ("92-U-238(N,EL)92-U-238,,DA", "None"),
        ("92-U-235(N,F)42-MO-99,,SIG", "None"),
    ],
)
def test_reaction_codes(code, words):
    assert str(read_quantity(code)) == words


POINTERS = entry(
    subentry(
        2,
        [
            f"REACTION  1{TOTAL} free text (with brackets",
            f"          2({CAPTURE}/",
            "           (79-AU-197(N,G)79-AU-198,,SIG))",
            "ERR-ANALYS (ERR-1,,,F) Mass of the",
            "            sample",
            "COVARIANCE  (XY,2,EN,KEV)",
            "             15. 40.",
            "            (Z,3,COR:ERR-T,PER-CENT) text",
            "             100",
            "              35 100",
        ],
        (
            ["EN-MAX", "EN-MIN", "EN", "DATA/1", "+ERR-T/1", "-ERR-T/1", "DATA/2", "DATA-MAX/2"],
            ["KEV", "KEV", "MEV", "MB", "MB", "PER-CENT", "NO-DIM", "NO-DIM"],
            [
                ["20.", "10.", None, "2.    +03", "300.", "5.", None, None],
                ["30.", "20.", None, None, None, None, "0.5", None],
                [None, None, "0.04", "4000.", "100.", "5.", None, "0.7"],
            ],
        ),
        (["ERR-1", "THICKNESS"], ["PER-CENT", "ATOMS/B"], [["-2.", "0.05"]]),
    ),
    [record("SUBENT", "99999003")],
    [record("NOSUBENT", "99999004")],
    common=(["ERR-S", "MONIT", "MONIT-ERR"], ["PER-CENT", "B", "B"], [["1.", "5.", "0.5"]]),
)


def test_pointers_commons_units_and_blanks():
    first, second = (read(POINTERS, "99999002", pointer) for pointer in "12")
    data = first.dataset
    assert (data.energy_low.tolist(), data.energy_high.tolist()) == ([1e4, 4e4], [2e4, 4e4])
    assert (data.value.tolist(), data.extras["thickness"].tolist()) == ([2, 4], [0.05, 0.05])
    wanted = {"ERR-T": [0.2, 0.15], "+ERR-T": [0.3, 0.1], "-ERR-T": [0.1, 0.2]}
    wanted |= {"ERR-1": [-0.04, -0.08], "ERR-S": [0.02, 0.04], "MONIT-ERR": [0.2, 0.4]}
    assert {name: pytest.approx(values) for name, values in errors_of(data).items()} == wanted
    assert [(u.name, u.description) for u in data.with_role(Role.CORRELATED)] == [
        ("ERR-1", "Mass of the sample")
    ]
    assert matrix_values(first, *coded_matrices(first)).tolist() == [[100, 35], [35, 100]]
    assert (second.quantity.kind, second.dataset.unit, second.limits) == ("ratio", "", 1)
    assert second.dataset.value.tolist() == [0.5]
    assert POINTERS.splitlines()[second.dataset.lines[0] - 1].startswith("30.")


def test_an_entry_takes_nothing_from_another_in_the_same_file():
    other = "\n".join(simple()).replace("99999", "88888")
    assert list(errors_of(read(POINTERS + other, "88888002").dataset)) == ["ERR-S"]
    assert read(POINTERS + other, "88888002").citation == ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4000. ", "40O0. ", r"e.x4:\d+:34: '40O0.' under DATA is not a number"),
        ("\n\n", "\n", "is a blank line lost"),
        ("ENDDATA", "", "is the file cut short"),
        ("30.   ", "30.\t", "does not keep to its 8 fields"),
        ("MEV", "ADG", "EN has the unit 'ADG'"),
        ("MB         MB", "ARB-UNITS  MB", "DATA has the unit 'ARB-UNITS'"),
        ("15. 40.", "40. 15.", "energies are not those of the data"),
        ("35 100", "35", "announces 3 numbers, but has 2"),
        ("99999003", "99999002", "has subentry 2 2 times"),
    ],
)
def test_a_fault_is_named(old, new, message):
    assert old in POINTERS
    with pytest.raises(InputError, match=message):
        data = read(POINTERS.replace(old, new), pointer="1")
        matrix_values(data, *coded_matrices(data))


def test_a_subentry_with_several_reactions_needs_a_pointer():
    with pytest.raises(InputError, match=r"needs a `pointer`(.|\n)*2  \(\(92-U-238\(N,G\)"):
        read(POINTERS)


def test_a_fault_in_one_subentry_spares_the_others():
    text = entry(simple(2), simple(3)).replace("ENDBIB               1", "", 1)
    assert read(text, "3").dataset.value.tolist() == [10, 20, 40]
    assert "99999002 cannot be read" in "".join(list_sets(read_subentries(text.encode(), "")))


FORMS = [
    lambda m, e: f"{m * 10.0**e:.3E}",
    lambda m, e: f"{m}.{e:+d}",
    lambda m, e: f"{m}.".ljust(7) + f"E{e:+03d}",
    lambda m, e: f"{m}.".ljust(8) + f"{e:+03d}",
]
CELL = st.none() | st.tuples(st.integers(-999, 999), st.integers(-9, 9), st.sampled_from(FORMS))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data(), st.integers(1, 18), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_table_comes_back(draw, width, line_end, numbered):
    rows = draw.draw(
        st.lists(st.lists(CELL, min_size=width, max_size=width), min_size=1, max_size=4)
    )
    texts = [[cell and cell[2](*cell[:2]).rjust(11) for cell in row] for row in rows]
    lines = entry(subentry(2, [], (["MISC"] * width, ["B"] * width, texts))).splitlines()
    if numbered:
        lines = [f"{line:<66}99999002{number:05}" for number, line in enumerate(lines)]
    (found,) = read_subentries(line_end.join(lines).encode(), "e.x4")
    wanted = [[cell[0] * 10.0 ** cell[1] if cell else np.nan for cell in row] for row in rows]
    np.testing.assert_allclose(np.transpose([f.values() for f in found.fields]), wanted, 1e-14)


def damaged(text, random):
    lines = text.splitlines()
    for _ in range(random.integers(1, 4)):
        here, there = random.integers(len(lines), size=2)
        line, cut = lines[here], random.integers(len(lines[here]) + 1)
        character = random.choice(list("()/,.-+ E019\t²é"))
        lines[here : here + 1] = [
            [],
            [line, lines[there]],
            [line[:cut]],
            [line[:cut] + character + line[cut:]],
            [line[:cut] + character + line[cut + 1 :]],
        ][random.integers(5)]
    return "\n".join(lines).encode()


def read_everything(content):
    subentries = read_subentries(content, "e.x4")
    lines = list(list_sets(subentries))
    for each in subentries:
        for data in data_sets(each):
            lines += set_as_table(data)
            for matrix in coded_matrices(data):
                matrix_values(data, matrix)
    return lines


def test_damage_gives_an_answer_or_a_message():
    random = np.random.default_rng(0)
    text = POINTERS.replace("COVARIANCE ", "COVARIANCE1")
    answers = 0
    for _ in range(600):
        with suppress(InputError):
            answers += bool(read_everything(damaged(text, random)))
    assert 50 < answers < 550
