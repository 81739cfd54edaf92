"""Exports of several nuclides, with the covariances between them."""

import re
from itertools import product

import numpy as np
import pytest
import yaml
from endf_cases import (
    HIGH,
    LOW,
    MT,
    PARSER,
    TOP,
    cross_section,
    curves,
    export,
    predicted,
    subsection,
    write_template,
)
from endf_rules import broken_rules
from example_study import command, listing
from njoy_runs import needs_njoy, process, process_together
from reference_cases import case_deck
from urr_decks import cross_sections, urr

from bmcfit.formats.endf import covariances

ATOMS = {"U-238": 0.6, "Th-232": 0.4}
LEVELS = {"U-238": "[[44.916 keV, 2+], [148.38 keV, 4+]]", "Th-232": "[[49.369 keV, 2+]]"}
VALUES = {"S0": 1e-4, "S1": 1.7e-4, "S2": 1.2e-4, "Rinf0": -0.12, "Gg0": 0.0236, "D0": 20.3}
BOUNDS = [2e4, 3e4, 6e4, 1e5]
ALL = ("--nuclide", "all")


def measured(reaction, atoms, span, percent, rng):
    energies = np.geomspace(*span, 8)
    models = {name: urr(f"target: {name}\nmax_l: 2\nlevels: {LEVELS[name]}") for name in atoms}
    parts = (cross_sections(models[n], [reaction], energies, VALUES)[reaction] for n in atoms)
    values = np.dot([*atoms.values()], [*parts]) * rng.normal(1, percent / 100, len(energies))
    rows = np.column_stack([energies, values]).tolist()
    data = {"columns": ["energy_eV", "cross_section_b"], "rows": rows}
    return {
        "observable": reaction,
        "sample": dict(atoms),
        "data": data,
        "uncertainty": f"{percent}%",
    }


def alloy(folder, *overrides, edit=lambda deck: None):
    """Precise data on an alloy tie two nuclides, which also share a quantity. U-238 spans more."""
    rng = np.random.default_rng(0)
    own = {"max_l": 2, "gamma_exponent": "exponent"}
    nuclides = {name: own | {"levels": yaml.safe_load(LEVELS[name])} for name in ATOMS}
    parameters = {"exponent": {"value": 3, "uncertainty": 0.3}}
    for name, (key, value) in product(ATOMS, VALUES.items()):
        parameters[f"{name}.{key}"] = (
            value if key == "D0" else {"value": value, "uncertainty": "10%"}
        )
    deck = {"model": {"type": "urr", "nuclides": nuclides}, "parameters": parameters}
    deck["experiments"] = {
        "total": measured("total", ATOMS, (2e4, 1e5), 1, rng),
        "capture": measured("capture", ATOMS, (2e4, 1e5), 2, rng),
        "uranium": measured("total", {"U-238": 1}, (1e4, HIGH), 8, rng),
    }
    deck["predict"] = {"energies": [3e4], "reactions": ["total", "capture"]}
    deck["solver"] = {"method": "gls"}
    edit(deck)
    path = folder / "alloy.yaml"
    path.write_text(yaml.safe_dump(deck, sort_keys=False))
    command("run", path, "--quiet", *(part for text in overrides for part in ("--set", text)))
    return path.with_suffix(".h5")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return alloy(tmp_path_factory.mktemp("alloy"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks_of(tape):
    """The last explicit term of each subsection as (rows, columns, matrix), by MAT and MT twice."""
    found = {}
    for mt, section in PARSER.parsefile(tape, include=[33])[33].items():
        for part in section["subsection"]:
            key = (section["MAT"], mt), (part["MAT1"] or section["MAT"], part["MT1"])
            for term in part.get("ni_subsection", ()):
                if term["LB"] == 6:
                    found[key] = term["ER"], term["EC"], np.array(term["F"])
                elif term["LB"] == 5:
                    matrix = np.zeros((term["NE"] - 1,) * 2)
                    matrix[np.triu_indices(len(matrix))] = np.concatenate(term["F"])
                    found[key] = term["E"], term["E"], matrix + np.triu(matrix, 1).T
    return found


def assert_semidefinite(tapes):
    """As written: each block between materials in both tapes, on the grids of their variances."""
    blocks = {key: block for tape in tapes for key, block in blocks_of(tape).items()}
    reactions = [first for first, second in blocks if first == second]
    assert len({mat for mat, _ in reactions}) == len(tapes)
    for first, second in product(reactions, repeat=2):
        if first[0] == second[0] and first > second:
            blocks[first, second] = *blocks[second, first][1::-1], blocks[second, first][2].T
        rows, columns, _ = blocks[first, second]
        assert (rows, columns) == (blocks[first, first][0], blocks[second, second][0])
    whole = np.block([[blocks[first, second][2] for second in reactions] for first in reactions])
    np.testing.assert_array_equal(whole, whole.T)
    std = np.sqrt(np.diag(whole))
    assert not whole[std == 0].any()
    # A Cholesky factor exists only if no eigenvalue is negative.
    np.linalg.cholesky((whole / np.outer(*[np.where(std > 0, std, 1)] * 2))[std > 0][:, std > 0])


def assert_errorr_agrees(result, tapes, atoms, folder, bounds, reactions=("total", "capture")):
    """Returns the standard deviations of the mixed total, and what they would be uncorrelated."""
    names = [f"{nuclide}.{reaction}" for nuclide in atoms for reaction in reactions]
    fitted = predicted(result, folder, names, bounds, bounds[:1]).multigroup
    means, found = process_together(tapes, folder / "njoy", bounds, [MT[r] for r in reactions])
    np.testing.assert_allclose(means, fitted.mean, rtol=2e-3)
    scale = np.outer(fitted.std, fitted.std)
    np.testing.assert_allclose(found / scale, fitted.covariance / scale, atol=0.03)
    is_total = np.kron([*atoms.values()], np.array(reactions) == "total")
    mix = np.kron(is_total, np.eye(len(bounds) - 1))
    std, expected = (np.sqrt(np.diag(mix @ each @ mix.T)) for each in (found, fitted.covariance))
    np.testing.assert_allclose(std, expected, rtol=0.02)
    return std / (mix @ means), np.sqrt(mix**2 @ np.diag(found)) / (mix @ means)


@needs_njoy
@pytest.mark.parametrize("method", ["gls", "bmc"])
@pytest.mark.parametrize("defect", [[], ["model.defect=3%"]])
def test_errorr_gives_back_the_uncertainty_of_a_mixture(method, defect, tmp_path):
    result = alloy(tmp_path, f"solver.method={method}", *defect)
    report = export(result, "tapes", *ALL).stdout
    assert "U-238 from 10 to 150 keV" in report
    assert "Th-232 from 20 to 100 keV" in report
    tapes = [tmp_path / "tapes" / f"{name}.endf" for name in ATOMS]
    assert_semidefinite(tapes)
    std, uncorrelated = assert_errorr_agrees(result, tapes, ATOMS, tmp_path, BOUNDS)
    assert (uncorrelated > 2 * std).all()
    export(result, "alone", "--nuclide", "th232")
    assert (tmp_path / "alone").read_bytes() == tapes[1].read_bytes()


@needs_njoy
def test_a_tape_passes_errorr_by_itself(result, tmp_path):
    found = []
    for index, options in enumerate([[], ["--no-cross-material"]]):
        tape = tmp_path / f"{index}.endf"
        report = export(result, tape, "--nuclide", "U-238", *options).stdout
        assert ("covariances with Th-232 (MAT 9040)" in report) == (not options)
        assert {second[0] for _, second in blocks_of(tape)} == {9237, *[9040][index:]}
        assert not broken_rules(tape)
        found.append(process(tape, tmp_path / f"njoy{index}", BOUNDS).covariance([1, 2, 102]))
    std = np.sqrt(np.diag(found[1]))
    np.testing.assert_allclose(*(each / np.outer(std, std) for each in found), atol=1e-3)


@needs_njoy
def test_natural_silver(reference_data, tmp_path):
    atoms = {"Ag-107": 0.51839, "Ag-109": 0.48161}
    levels = {"Ag-107": ["93.125 keV", "125.59 keV"], "Ag-109": ["88.034 keV", "132.762 keV"]}
    lines = ["model:", "  type: urr", "  resonance_scatter: true", "  defect: auto", "  nuclides:"]
    for name, (first, second) in levels.items():
        lines.append(f"    {name}: {{max_l: 3, levels: [[{first}, 7/2+], [{second}, 9/2+]]}}")
    lines.append("parameters:")
    priors = {"S0": (5e-5, 20), "S1": (3.8e-4, 30), "S2": (1e-4, 50), "Gg0": (0.135, 15)}
    for name, spacing in zip(atoms, (22, 15), strict=True):
        lines += [
            f"  {name}.{k}: {{value: {v}, uncertainty: {u}%}}" for k, (v, u) in priors.items()
        ]
        lines += [f"  {name}.D0: {spacing}", f"  {name}.S3: 1.0e-4"]
        lines.append(f"  {name}.scattering_radius: {{value: 6.6 fm, uncertainty: 12%}}")
    lines += ["unrecognized: auto", "experiments:"]
    samples = ["nuclide: Ag-107", "nuclide: Ag-109", "sample: natural"]
    for entry, count in (("12794", 2), ("21814", 3), ("40967", 3)):
        for number, sample in enumerate(samples[:count], 2):
            data = f"{{exfor: {reference_data}/data/more-exfor/{entry}.x4, subentry: '00{number}'}}"
            lines.append(
                f"  set{entry}{number}: {{observable: capture, {sample}, data: {data}, "
                "energy_range: [4 keV, 100 keV], uncertainty: 2%, "
                "normalization: {value: 1, uncertainty: 4%}}"
            )
    data = f"{{exfor: {reference_data}/data/more-exfor/40937.x4, subentry: '013'}}"
    lines.append(
        f"  elastic: {{observable: elastic, sample: natural, data: {data}, energy_width: 5%, "
        "energy_range: [4 keV, 100 keV], correlated: [ERR-1]}"
    )
    (tmp_path / "silver.yaml").write_text("\n".join(lines))
    command("run", "silver.yaml", "--method", "gls", "--quiet")
    export("silver.h5", "tapes", *ALL)
    tapes = [tmp_path / f"{name}.endf" for name in atoms]
    for tape in tapes:
        export("silver.h5", tape, "--nuclide", tape.stem)
        assert tape.read_bytes() == (tmp_path / "tapes" / tape.name).read_bytes()
    bounds = [4e3, 1e4, 3e4, 1e5]
    std, uncorrelated = assert_errorr_agrees("silver.h5", tapes, atoms, tmp_path, bounds)
    assert (uncorrelated > 1.2 * std).all()


def test_four_isotopes_are_semidefinite_together(tmp_path):
    command("run", case_deck("tungsten"), "--method", "gls", "-o", "w.h5", "--quiet")
    export("w.h5", "tapes", *ALL, "--energy-range", "5keV", "20keV")
    assert listing(tmp_path / "tapes") == [f"W-{mass}.endf" for mass in (182, 183, 184, 186)]
    assert_semidefinite(list((tmp_path / "tapes").iterdir()))


def with_old_thorium(alpha):
    """A template of U-238 with an (n,α) cross section, and an old covariance with Th-232."""

    def edit(files):
        files[3][107] = cross_section((1e-5, alpha), (TOP, alpha))
        old = {"LB": 6, "NER": 2, "NEC": 2, "ER": [1e-5, TOP], "EC": [1e-5, TOP], "F": [[1e-5]]}
        files[33][102]["subsection"].append(subsection(102, old) | {"MAT1": 9040})
        files[33][102]["NL"] += 1

    return edit


@needs_njoy
@pytest.mark.parametrize("alpha", [1e-4, 0.3])
def test_a_template_chooses_its_nuclide_and_keeps_the_covariances(result, alpha, tmp_path):
    template = write_template(tmp_path / "template", with_old_thorium(alpha))
    export(result, "alone", "--template", template)
    report = export(result, "tapes", *ALL, "--template", template).stdout
    assert "No template is for Th-232, so its tape stands alone" in report
    assert "U-238 (MAT 9237), as this result exports it in its template, from 20 to 150" in report
    tapes = [tmp_path / "tapes" / f"{name}.endf" for name in ATOMS]
    assert (tmp_path / "alone").read_bytes() == tapes[0].read_bytes()
    assert broken_rules(tapes[0]) <= broken_rules(template)
    process(tapes[0], tmp_path / "single", BOUNDS)
    assert_errorr_agrees(result, tapes, ATOMS, tmp_path, BOUNDS)
    # A large (n,α) makes elastic scattering a derived reaction, with more variance of its own.
    fitted = predicted(result, tmp_path, ["elastic"], BOUNDS, BOUNDS[:1]).multigroup
    _, found = process_together(tapes, tmp_path / "elastic", BOUNDS, [2])
    scale = np.outer(fitted.std, fitted.std)
    for block in np.s_[:3, 3:], np.s_[3:, :3]:
        np.testing.assert_allclose((found / scale)[block], (fitted.covariance / scale)[block], 0.03)
    # The old covariance is left only where both reactions are the old ones.
    parts = PARSER.parsefile(tapes[0], include=[33])[33][102]["subsection"]
    (old,) = (p["ni_subsection"][0] for p in parts if (p["MAT1"], p["MT1"]) == (9040, 102))
    assert (old["ER"], old["EC"]) == ([1e-5, LOW, HIGH, TOP], [1e-5, 2e4, 1e5, TOP])
    np.testing.assert_array_equal(old["F"], 1e-5 * np.outer([1, 0, 1], [1, 0, 1]))


def test_templates_may_be_repeated_or_joined(result, tmp_path):
    export(result, "thorium", "--nuclide", "Th-232", "--mat", 9041, "--covariance", "none")
    uranium = write_template(tmp_path / "uranium")
    (tmp_path / "joined").write_text((tmp_path / "thorium").read_text() + uranium.read_text())
    export(result, "a", *ALL, "--template", "uranium", "--template", "thorium")
    export(result, "b", *ALL, "--template", "joined")
    for name in listing(tmp_path / "a"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert ((9237, 1), (9041, 1)) in blocks_of(tmp_path / "a" / "U-238.endf")
    assert "choose one of" in export(result, "c", "--template", "joined", status=2).stderr
    twice = ("--template", "joined", "--template", "uranium")
    assert "both templates for U-238" in export(result, "c", *ALL, *twice, status=2).stderr


@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_random_files_of_one_index_are_of_one_draw(method, tmp_path):
    result, count = alloy(tmp_path, f"solver.method={method}", "model.defect=3%"), 64
    export(result, "all", *ALL, "--random", count)
    export(result, "one", "--nuclide", "Th-232", "--random", count)
    for name in listing(tmp_path / "one"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "all" / name).read_bytes()
    files = ([tmp_path / "all" / f"{n}-{k + 1:04}.endf" for k in range(count)] for n in ATOMS)
    totals = [[np.interp(3e4, *curves(path)[1]) for path in paths] for paths in files]
    fitted = predicted(result, tmp_path, ["total"], [29990, 30010], [3e4]).multigroup
    atoms = np.array([*ATOMS.values()])
    expected = np.sqrt(atoms @ fitted.covariance @ atoms)
    # Three standard errors. Unpaired draws would give over twice as much.
    assert np.std(atoms @ totals) == pytest.approx(expected, rel=3 / np.sqrt(2 * count))
    assert np.linalg.norm(atoms * fitted.std) > 2 * expected


def only_totals_of_thorium(deck):
    del deck["experiments"]["capture"], deck["parameters"]["Th-232.D0"]
    del deck["parameters"]["Th-232.Gg0"]
    deck["predict"]["reactions"] = ["U-238.capture"]


def thorium_at_one_energy(deck):
    ratio = {"observable": "ratio", "numerator": {"reaction": "capture", "nuclide": "U-238"}}
    ratio["denominator"] = {"reaction": "capture", "nuclide": "Th-232"}
    ratio["data"] = {"columns": ["energy_keV", "ratio", "uncertainty"], "rows": [[30, 1, 0.02]]}
    deck["experiments"] = {"uranium": deck["experiments"]["uranium"], "ratio": ratio}


def fixed_thorium(deck):
    deck["model"]["nuclides"]["Th-232"]["gamma_exponent"] = 3
    deck["parameters"] |= {f"Th-232.{key}": value for key, value in VALUES.items()}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (only_totals_of_thorium, "only its total"),
        (thorium_at_one_energy, "no range of energies"),
        (fixed_thorium, "no quantity of Th-232 was free"),
    ],
)
def test_a_nuclide_that_cannot_be_exported_is_named(edit, cause, tmp_path):
    result = alloy(tmp_path, edit=edit)
    assert re.search(f"nothing was written for Th-232.*{cause}", export(result, "a", *ALL).stderr)
    assert listing(tmp_path / "a") == ["U-238.endf"]
    warning = export(result, "b", "--nuclide", "U-238").stderr
    assert ("lacks the covariances with Th-232" in warning) == (edit is not fixed_thorium)
    assert cause in export(result, "c", "--nuclide", "Th-232", status=2).stderr
    export(result, "d", *ALL, "--random", 2)


def test_independent_nuclides_get_no_blocks(tmp_path):
    def edit(deck):
        deck["model"]["nuclides"]["Th-232"]["gamma_exponent"] = 3
        for name in ("total", "capture"):
            deck["experiments"][name]["sample"] = {"Th-232": 1}
            deck["experiments"][name]["uncertainty"] = "10%"

    outcome = export(alloy(tmp_path, edit=edit), "a", *ALL)
    assert "covariances with" not in outcome.output
    assert {second[0] for _, second in blocks_of(tmp_path / "a" / "U-238.endf")} == {9237}


def test_material_numbers_by_the_advice_of_the_refusals(result, tmp_path):
    refusal = export(result, "a", *ALL, "--mat", 9040, status=2).stderr
    advice = re.search("as in (--mat .*)", refusal)[1].split()
    refusal = export(result, "a", *ALL, *advice, status=2).stderr
    assert "would both be MAT 9040" in refusal
    export(result, "a", *ALL, *advice, *re.search("as in (--mat .*)", refusal)[1].split())
    assert ((9040, 102), (9999, 1)) in blocks_of(tmp_path / "a" / "U-238.endf")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([*ALL, "--covariance", "mf32"], "no place for the covariances between nuclides"),
        ([*ALL, "--mat", "Au-197=1"], "must name one of the nuclides"),
        ([*ALL, "--mat", "U-238=0"], "from 1 to 9999"),
        ([*ALL, "--mat", "U-238=1", "--mat", "u238=2"], "two numbers"),
        ([*ALL, "--energy-range", "1keV", "2keV"], "lie outside --energy-range"),
        (["--nuclide", "Au-197"], "choose one of U-238, Th-232"),
    ],
)
def test_bad_options(result, options, cause, tmp_path):
    assert cause in export(result, "a", *options, status=2).stderr
    assert listing(tmp_path) == []


def test_mf32_says_what_it_lacks(tmp_path):
    def edit(deck):
        deck["parameters"] |= {f"{name}.Rinf0": -0.12 for name in ATOMS} | {"exponent": 3}

    result, mf32 = alloy(tmp_path, edit=edit), ("--covariance", "mf32", "--energy-range", 2e4, 4e4)
    warning = export(result, "a", "--nuclide", "U-238", *mf32).stderr
    assert "MF32 has no place for the covariances with Th-232" in warning
    assert not export(result, "b", *ALL, *mf32, "--no-cross-material").stderr


def test_a_wrong_block_in_the_last_tape_leaves_nothing_written(result, tmp_path, monkeypatch):
    add_term = covariances.add_term

    def lose_one(material, first, second, term, mat=0):
        if (first, mat, second) != (102, 9237, 1):
            add_term(material, first, second, term, mat)

    monkeypatch.setattr(covariances, "add_term", lose_one)
    assert "MT102 with MAT 9237's MT1" in export(result, "a", *ALL, status=2).stderr
    assert listing(tmp_path) == []


def short_data(deck):
    del deck["experiments"]["uranium"]
    deck["predict"] = {"energies": [1e4, HIGH], "reactions": ["U-238.total", "U-238.capture"]}


@needs_njoy
def test_a_defect_lets_a_template_reach_as_far_as_the_deck_predicts(tmp_path):
    result = alloy(tmp_path, "model.defect={size: 5%, length: 0.2}", edit=short_data)
    template = write_template(tmp_path / "template")
    said = "There were no data from 100 to 150 keV."
    assert said in export(result, "a", "--template", template).stdout
    assert said in (tmp_path / "a").read_text()
    bounds = [2e4, 1e5, 1.45e5, HIGH]
    fitted = predicted(result, tmp_path, ["U-238.capture"], bounds, [1e4]).multigroup
    found = process(tmp_path / "a", tmp_path / "njoy", bounds)
    np.testing.assert_allclose(found.groups[102], fitted.mean, rtol=2e-3)
    np.testing.assert_allclose(np.sqrt(np.diag(found.covariance([102]))), fitted.std, rtol=0.02)
    assert fitted.std[-1] > 0.05 * fitted.mean[-1]
    # The deck predicts only its first nuclide, so that one needs no naming.
    wide = ("--energy-range", "10keV", "150keV")
    assert "from 10 to 20 keV, nor from 100 to 150 keV" in export(result, "b", *wide).stdout


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model.defect=5%", "predict.energies=[140 keV]"],
        ["model.defect=5%", "predict.reactions=[U-238.total, Th-232.capture]"],
    ],
)
def test_otherwise_an_export_ends_with_the_data(overrides, tmp_path):
    result, template = alloy(tmp_path, *overrides, edit=short_data), write_template(tmp_path / "t")
    refusal = export(result, "a", "--template", template, status=2).stderr
    assert "needs a `defect`, and must `predict` the capture of U-238" in refusal
