"""The defect of the model in an ENDF-6 export: in MF3, in MF33 and in random files."""

import re

import numpy as np
import pytest
from endf_cases import CASES, MT, PARSER, curves, export, fit, model_of, predicted, write_template
from example_study import command, write_deck
from njoy_runs import needs_njoy, process
from urr_decks import cross_sections

import bmcfit

REACTIONS = ["total", "elastic", "capture", "inelastic"]
SPAN = CASES["U-238"][2]
VARIANTS = {
    "large": ["model.defect={size: 10%}"],
    "short": ["model.defect={size: 10%, length: 0.1}"],
    "auto": ["model.defect=auto", "unrecognized={normalization: 0.7%, scatter: 0.1%}"],
    "sampled": ["model.defect={size: 10%}", "solver={method: bmc, precision: 0.02}"],
}


def fit_with_wiggle(folder, *overrides):
    """Precise data that the model cannot follow, with capture on the lower half of the range."""
    fit(folder, "U-238")
    changes = []
    for reaction, high, size in (("total", SPAN[1], 0.02), ("capture", 4e4, 0.08)):
        energies = np.geomspace(SPAN[0], high, 30)
        sigma = cross_sections(model_of("U-238"), [reaction], energies, CASES["U-238"][1])[reaction]
        rows = np.column_stack([energies, sigma * (1 + size * np.sin(2.5 * np.log(energies)))])
        header = "energy_eV,cross_section_b"
        np.savetxt(folder / f"{reaction}.csv", rows, "%.8g", ",", header=header, comments="")
        changes += [f"experiments.{reaction}.uncertainty=0.5%"]
        changes += [f"experiments.{reaction}.normalization.uncertainty=0.2%"]
    options = (part for text in (*changes, *overrides) for part in ("--set", text))
    command("run", folder / "fit.yaml", "--quiet", *options)
    return folder / "fit.h5"


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    return {
        name: fit_with_wiggle(tmp_path_factory.mktemp(name), *overrides)
        for name, overrides in VARIANTS.items()
    }


@needs_njoy
@pytest.mark.parametrize(
    ("variant", "in_template"), [*((v, False) for v in VARIANTS), ("large", True)]
)
def test_njoy_gives_back_the_groups(fits, variant, in_template, tmp_path):
    """On groups that are unrelated to the file's grids."""
    options = ["--template", write_template(tmp_path / "template")] if in_template else []
    said = export(fits[variant], tmp_path / "o", *options).stdout
    assert int(re.search(r"on (\d+) intervals", said)[1]) <= 197  # CHECKR's limit
    bounds = [2.1e4, 2.7e4, 3.6e4, 5.3e4, 7.1e4, 9.7e4, 1.43e5]
    energies = np.geomspace(bounds[0], bounds[-1], 23)
    expected = predicted(fits[variant], tmp_path, REACTIONS, bounds, energies)
    assert np.abs(expected.defect.curve).max() > 0.03
    found = process(tmp_path / "o", tmp_path / "njoy", bounds, shielding=True)
    for name, section in expected.cross_sections.items():
        allowed = 1e-3 * section.mean + 3 * section.mean_error
        assert (np.abs(found.at(MT[name], energies) - section.mean) <= allowed).all(), name
    groups, numbers = expected.multigroup, [MT[name] for name in REACTIONS]
    means = np.concatenate([found.groups[mt] for mt in numbers])
    assert (np.abs(means - groups.mean) <= 2e-3 * groups.mean + 3 * groups.mean_error).all()
    is_open = groups.std > 0
    covariance = found.covariance(numbers)[np.ix_(is_open, is_open)]
    std = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(std, groups.std[is_open], rtol=0.02)
    correlation = groups.covariance[np.ix_(is_open, is_open)] / np.outer(*[groups.std[is_open]] * 2)
    np.testing.assert_allclose(covariance / np.outer(std, std), correlation, atol=0.02)


@pytest.mark.parametrize("variant", ["large", "sampled"])
def test_random_files_have_the_spread_of_the_result(fits, variant, tmp_path):
    count, energies = 256, [1.3e4, 3e4, 6e4, 1.4e5]
    export(fits[variant], tmp_path / "r", "--random", count)
    tables = map(curves, sorted((tmp_path / "r").iterdir()))
    draws = np.array([[np.interp(energies, *t[MT[n]], left=0) for n in REACTIONS] for t in tables])
    np.testing.assert_allclose(draws[:, 0], draws[:, 1:].sum(axis=1), rtol=2e-6)
    expected = predicted(fits[variant], tmp_path, REACTIONS, energies, energies)
    mean = np.concatenate([each.mean for each in expected.cross_sections.values()])
    deviations = draws.reshape(count, -1) - mean
    products = deviations[:, :, None] * deviations[:, None]
    for found, true in ((deviations, 0), (products, expected.cross_sections_covariance)):
        assert (np.abs(found.mean(0) - true) <= 4 * found.std(0) / np.sqrt(count)).all()


def test_random_files_of_gls_follow_the_parameters_to_first_order(tmp_path):
    """With one free parameter and a tiny defect, capture is then a straight line in it."""
    fixed = (f"parameters.{name}={CASES['U-238'][1][name]}" for name in ("S0", "S1", "S2", "Rinf0"))
    loose = "experiments.capture.uncertainty=50%"
    export(
        fit(tmp_path, "U-238", "model.defect=1e-6", loose, *fixed), tmp_path / "r", "--random", 8
    )
    files = list((tmp_path / "r").iterdir())
    widths = [float(re.findall(r" Gg0 = (\S+)", path.read_text())[-1]) for path in files]
    capture = [np.interp(3e4, *curves(path)[102]) for path in files]
    assert np.ptp(capture) > 0.1 * np.mean(capture)
    np.testing.assert_allclose(np.polyval(np.polyfit(widths, capture, 1), widths), capture, 2e-5)


def test_random_cross_sections_are_never_negative_and_still_sum(tmp_path):
    result = fit(tmp_path, "U-238", "model.defect=50%")
    warning = export(result, tmp_path / "r", "--random", 64).stderr
    at_zero = 0
    for table in map(curves, (tmp_path / "r").iterdir()):
        assert min(values.min() for _, values in table.values()) == 0
        energies = np.geomspace(*SPAN, 2000)
        sigma = {mt: np.interp(energies, *curve, left=0) for mt, curve in table.items()}
        np.testing.assert_allclose(sigma[1], sigma[2] + sigma[4] + sigma[102], rtol=2e-6)
        np.testing.assert_allclose(sigma[4], sigma[51] + sigma[52], rtol=2e-6, atol=1e-12)
        inside = {
            mt: v[(e > {51: 45107, 52: 149010}.get(mt, SPAN[0])) & (e <= SPAN[1])]
            for mt, (e, v) in table.items()
        }
        at_zero += any((inside[mt] == 0).any() for mt in (2, 51, 52, 102))
    assert at_zero > 0
    assert f"in {at_zero} of the 64" in warning


def test_mf2_holds_the_parameters_alone_and_the_description_the_sizes(fits, tmp_path):
    said = export(fits["auto"], tmp_path / "o").stdout
    result, tape = bmcfit.load(fits["auto"]), PARSER.parsefile(tmp_path / "o")
    unresolved = tape[2][151]["isotope"][0]["range"][-1]
    ladder = unresolved["l_group"][0]["j_group"][0]
    assert unresolved["LSSF"] == 1
    np.testing.assert_allclose(
        np.divide(ladder["GN0"], ladder["D"]), result.posterior.mean[0], 1e-5
    )
    header = " ".join(" ".join(tape[1][451]["DESCRIPTION"]).split())
    for reaction, size in zip(result.defect.reactions, result.defect.size, strict=True):
        assert f"{reaction} {size:.2%}" in header
        assert f"{reaction} {size:.2%}" in " ".join(said.split())
    assert "capture: 0.70%, 0.00%, 0.10%" in header


def test_mf32_is_refused(tmp_path):
    result = fit(tmp_path, "U-238", "parameters.Rinf0=-0.12", "model.defect=2%")
    refusal = export(result, tmp_path / "o", "--covariance", "mf32", status=2).stderr
    assert "no place for the defect" in refusal
    export(result, tmp_path / "o", *re.search(r"use (\S+) (\w+)", refusal).groups())


def test_each_of_several_nuclides_has_its_own(tmp_path):
    deck, names = write_deck(tmp_path), ("U-238", "Au-197")
    values = "{0}.S0: {{value: 1e-4, uncertainty: 3%}}, {0}.S1: 2e-4, {0}.Rinf0: -0.1, "
    values += "{0}.D0: 15, {0}.Gg0: 0.12"
    own = "{max_l: 1, levels: []}"
    measured = "observable: total, data: total.csv, uncertainty: 2%, energy_range"
    deck.write_text(
        f"model: {{type: urr, defect: 10%, nuclides: {{U-238: {own}, Au-197: {own}}}}}\n"
        f"parameters: {{{', '.join(map(values.format, names))}}}\n"
        f"experiments:\n  a: {{nuclide: U-238, {measured}: [25 keV, 40 keV]}}\n"
        f"  b: {{nuclide: Au-197, {measured}: [41 keV, 70 keV]}}\n"
        "predict: {energies: [30 keV, 50 keV], reactions: [U-238.capture, U-238.total, "
        "Au-197.capture, Au-197.total]}\nsolver: {method: gls}"
    )
    command("run", deck)
    result = bmcfit.load(deck.with_suffix(".h5"))
    for index, (nuclide, energy) in enumerate(zip(names, (3e4, 5e4), strict=True)):
        export(deck.with_suffix(".h5"), tmp_path / "o", "--nuclide", nuclide)
        covariances = PARSER.parsefile(tmp_path / "o")[33]
        for reaction in ("total", "capture"):
            expected = result.cross_sections[f"{nuclide}.{reaction}"]
            found = np.interp(energy, *curves(tmp_path / "o")[MT[reaction]])
            assert found == pytest.approx(expected.mean[index], rel=5e-4)
            term = covariances[MT[reaction]]["subsection"][0]["ni_subsection"][0]
            variance = term["F"][np.searchsorted(term["E"], energy) - 1][0]
            assert found * np.sqrt(variance) == pytest.approx(expected.std[index], rel=0.02)
