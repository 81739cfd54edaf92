"""Exports into evaluations such as libraries hold, judged by NJOY and the format's rules."""

import re

import numpy as np
import pytest
import yaml
from endf_cases import (
    CASES,
    HIGH,
    LOW,
    MT,
    PARSER,
    TOP,
    cross_section,
    curves,
    export,
    fit,
    predicted,
    steps_term,
    subsection,
    unresolved_range,
    write_template,
)
from endf_rules import broken_rules
from example_study import command, listing
from njoy_runs import needs_njoy, process, sections

import bmcfit
from bmcfit.formats.endf import covariances
from bmcfit.results.endf import evaluation, reactions

ENERGIES = np.geomspace(1.0001 * LOW, 0.9999 * HIGH, 40)
GROUPS = [1.0, LOW, 6e4, HIGH, 1e6, TOP]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("fit"), "U-238")


@pytest.fixture(scope="module")
def fitted(result, tmp_path_factory):
    names = ["total", "capture", "inelastic"]
    return predicted(result, tmp_path_factory.mktemp("again"), names, GROUPS[1:4], ENERGIES)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_processed_as_fitted(tape, fitted, **options):
    found = process(tape, tape.with_suffix(".njoy"), **options)
    for name, section in fitted.cross_sections.items():
        np.testing.assert_allclose(found.at(MT[name], ENERGIES), section.mean, rtol=1e-3)
    return found


def variance_of_sum(found, reactions):
    """For each group."""
    size = len(found.groups[1])
    blocks = found.covariance(reactions).reshape(len(reactions), size, len(reactions), size)
    return np.diag(blocks.sum(axis=(0, 2)))


@needs_njoy
@pytest.mark.parametrize("options", [[], ["--random", 1]])
def test_a_list_of_no_resonances_is_kept_as_it_stands(result, fitted, options, tmp_path):
    template = write_template(tmp_path / "template")
    lines = template.read_text().splitlines()
    last = next(index for index, line in enumerate(lines) if "6.67123456" in line)
    lines[last - 2] = f"{lines[last - 2][:44]}{2:11}{lines[last - 2][55:]}"
    lines.insert(last + 1, f" 2.360058+2 0.000000+0{1:11}{0:11}{0:11}{0:11}9237 2151")
    template.write_text("\n".join(lines))
    export(result, tmp_path / "o", "--template", template, *options)
    tape = tmp_path / "o" / "U-238-0001.endf" if options else tmp_path / "o"
    old, new = (sections(each.read_text())[2, 151] for each in (template, tape))
    assert new[:7] == old[:7]
    assert new[7].startswith(" 2.000000+4 1.500000+5          2")
    if not options:
        assert_processed_as_fitted(tape, fitted)


def test_sections_that_are_not_replaced_keep_their_own_text(result, tmp_path):
    template = write_template(tmp_path / "template")
    # Blank fields and a D, neither of which a writer would give back.
    lines = template.read_text().splitlines()
    for index, line in enumerate(lines):
        if line[72:75] == "107":
            lines[index] = line.replace("          0", " " * 11).replace("2.000000+7", "2.00000D+7")
    template.write_text("\n".join(lines))
    export(result, tmp_path / "o", "--template", template)
    old, new = (sections(each.read_text()) for each in (template, tmp_path / "o"))
    assert [new[mf, 107] for mf in (3, 33)] == [old[mf, 107] for mf in (3, 33)]


@needs_njoy
@pytest.mark.parametrize(("level", "rounding"), [(21e3, 1.0), (100.3e3, 1 - 3e-6), (102e3, 0.999)])
def test_reconr_takes_the_points_above_a_threshold(level, rounding, tmp_path):
    def move(files):
        first = level * 237.0058 / 236.0058 * rounding
        files[3][4] = files[3][51] = cross_section((first, 0.0), (TOP, 0.1), q_value=-level)

    # The made-up data know only the real level, so they must not weigh much.
    settings = f"model.levels=[[{min(level, 100.3e3)}, 2+]]", "experiments.capture.uncertainty=30%"
    result = fit(tmp_path, "U-238", *settings, "model.accept_levels=true")
    export(result, tmp_path / "o", "--template", write_template(tmp_path / "template", move))
    fitted = predicted(result, tmp_path, ["total", "capture"], [LOW, HIGH], ENERGIES)
    assert_processed_as_fitted(tmp_path / "o", fitted)


def with_wrong_proton_sum(files):
    files[3][103] = cross_section((1e-5, 0.2), (TOP, 0.2), q_value=1e5)
    files[3][600] = cross_section((1e-5, 0.5), (TOP, 0.5), q_value=1e5)
    files[3][601] = cross_section((1e-5, 0.0), (7e4, 0.0), (7e4, 0.4), (TOP, 0.4), q_value=1e4)


def without_levels(files):
    del files[3][51], files[3][52], files[33]


def with_first_chance_fission(files):
    files[3][18] = cross_section((1e-5, 0.1), (TOP, 0.1), q_value=2e8)
    files[3][19] = cross_section((1e-5, 0.3), (TOP, 0.3), q_value=2e8)


def with_absorption(files):
    files[3][27] = files[3][101] = cross_section((1e-5, 0.1), (TOP, 0.1))


@needs_njoy
@pytest.mark.parametrize(
    "edit", [with_wrong_proton_sum, without_levels, with_first_chance_fission, with_absorption]
)
def test_the_total_is_the_fitted_one_however_the_template_divides_it(
    result, fitted, edit, tmp_path
):
    template = write_template(tmp_path / "template", edit)
    export(result, tmp_path / "o", "--template", template)
    found = assert_processed_as_fitted(tmp_path / "o", fitted)
    above, old = [2e5, 5e6], process(template, tmp_path / "old")
    np.testing.assert_allclose(found.at(4, above), old.at(4, above), rtol=1e-5)


def test_a_sum_that_is_off_its_parts_is_named_and_mended_in_the_range(result, tmp_path):
    template = write_template(tmp_path / "template", with_wrong_proton_sum)
    warning = export(result, tmp_path / "o", "--template", template).stderr
    assert "MT103 is off the sum of its parts by up to 0.7 b" in warning
    found = np.interp([1e3, 5e4, 1e5, 1e6], *curves(tmp_path / "o")[103])
    np.testing.assert_allclose(found, [0.2, 0.5, 0.9, 0.2])


def with_covariances_of_parts_only(files):
    whole = [1e-5, TOP]
    variances = {2: 0.0225, 4: 0.04, 102: 0.01, 107: 0.09}
    files[33] = {
        mt: {"MTL": 0, "NL": 1, "subsection": [subsection(mt, steps_term(1, whole, [each, 0.0]))]}
        for mt, each in variances.items()
    }


@needs_njoy
@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_the_total_has_the_covariance_of_its_parts_everywhere(result, fitted, alpha, tmp_path):
    def edit(files):
        with_covariances_of_parts_only(files)
        files[3][107] = cross_section((1e-5, alpha), (TOP, alpha))

    export(result, tmp_path / "o", "--template", write_template(tmp_path / "template", edit))
    found = process(tmp_path / "o", tmp_path / "njoy", GROUPS)
    total = np.sqrt(variance_of_sum(found, [1]))
    np.testing.assert_allclose(total, np.sqrt(variance_of_sum(found, [2, 4, 102, 107])), rtol=0.02)
    np.testing.assert_allclose(total[1:3], fitted.multigroup.std[:2], rtol=0.02)
    assert total[-1] > 0.15 * found.groups[2][-1]
    assert broken_rules(tmp_path / "o") == broken_rules(tmp_path / "template")


def test_a_covariance_that_ends_with_the_range_is_said_to(result, tmp_path):
    template = write_template(tmp_path / "template", lambda files: files.pop(33))
    assert "no MF33 for MT1-4, 51, 52, 102" in export(result, "o", "--template", template).stdout


@pytest.mark.parametrize("nuclide", CASES)
def test_a_file_that_stands_alone_follows_the_rules(nuclide, tmp_path):
    export(fit(tmp_path, nuclide), tmp_path / "o")
    assert not broken_rules(tmp_path / "o")


@needs_njoy
def test_a_file_that_stands_alone_reaches_acer_with_its_ends_whole(result, tmp_path):
    export(result, tmp_path / "o")
    ends = CASES["U-238"][2]
    expected = predicted(result, tmp_path, ["total"], ends, ends).cross_sections["total"].mean
    found = process(tmp_path / "o", tmp_path / "njoy", ace=True)
    np.testing.assert_allclose(found.at(1, ends), expected, rtol=1e-3)


@pytest.mark.parametrize("options", [[], ["--covariance", "none"]])
def test_an_export_breaks_no_rule_that_its_template_kept(result, options, tmp_path):
    def edit(files):
        term = steps_term(1, [1e-5, TOP], [1e-4, 0.0])
        # As JENDL has it: the material's own number, in place of 0.
        files[33][102]["subsection"].append(subsection(51, term) | {"MAT1": 9237})
        files[33][102]["NL"] += 1
        files[33][2]["subsection"][0]["nc_subsection"][0].update(E1=3e4, E2=1e5)
        del files[3][52]

    template = write_template(tmp_path / "template", edit)
    export(result, tmp_path / "o", "--template", template, *options)
    assert broken_rules(tmp_path / "o") <= broken_rules(template)


def test_the_rules_notice_a_wrong_tape(tmp_path):
    def edit(files):
        files[33][102]["subsection"].reverse()
        files[33][107]["subsection"][0]["ni_subsection"][0]["Ek"] = [LOW, HIGH]

    assert broken_rules(write_template(tmp_path / "wrong", edit)) >= {
        "the subsections of MF33/MT102 are out of order",
        "a grid of MF33/MT107 does not ascend from 1e-5 eV to EMAX",
    }


def test_a_level_that_opens_above_the_range_need_not_be_the_templates(tmp_path):
    # 149.9 keV lies within the range, and its threshold beyond.
    result = fit(tmp_path, "U-238", "model.levels=[[44.916 keV, 2+], [149.9 keV, 4+]]")
    template = write_template(tmp_path / "template", lambda files: files[3][52].update(QI=-1.2e5))
    warning = export(result, tmp_path / "o", "--template", template).stderr
    assert "the model lacks the template's inelastic scattering MT52" in warning
    old, new = (sections(each.read_text()) for each in (template, tmp_path / "o"))
    assert new[3, 52] == old[3, 52]


def test_resolved_resonances_that_reach_into_the_range_are_refused(result, tmp_path):
    template = write_template(tmp_path / "t", lambda files: unresolved_range(files).update(EL=15e3))
    refusal = export(result, tmp_path / "o", "--template", template, status=2).stderr
    assert "resolved range ends at 20000 eV, inside the unresolved one" in refusal


def lose_kept(kept_at):
    return lambda *arguments: {mt: 0 * row for mt, row in kept_at(*arguments).items()}


def lose_a_line(write):
    return lambda *arguments: re.sub(rb".*9237 3102    5\n", b"", write(*arguments))


@pytest.mark.parametrize("options", [[], ["--random", 2]])
@pytest.mark.parametrize(
    ("module", "name", "spoil", "cause"),
    [
        (evaluation, "write_material", lose_a_line, "in MF3/MT102"),
        (reactions.Reactions, "_kept_at", lose_kept, "MT1 adds up to"),
        (covariances, "remove_range", lambda _: lambda *arguments: None, "variances of MT1"),
    ],
)
def test_a_tape_that_does_not_read_back_as_the_fit_is_not_written(
    result, module, name, spoil, cause, options, tmp_path, monkeypatch
):
    def edit(files):
        files[3][107] = cross_section((1e-5, 0.1), (TOP, 0.1))

    template = write_template(tmp_path / "template", edit)
    monkeypatch.setattr(module, name, spoil(getattr(module, name)))
    refusal = export(result, tmp_path / "o", "--template", template, *options, status=2).stderr
    assert "nothing was written" in refusal
    assert cause in refusal
    assert listing(tmp_path) == ["template"]


@needs_njoy
@pytest.mark.parametrize(
    "name", ["n-027_Co_058", "n-036_Kr_083", "n-050_Sn_119", "n-094_Pu_241", "n-095_Am_242m1"]
)
def test_a_whole_tape_goes_through_init_a_fit_and_njoy(reference_data, name, tmp_path):
    template = reference_data / "data" / "whole-tapes" / f"{name}-ENDF8.0.endf"
    command("init", "--endf", template, "-o", "deck.yaml")
    deck = yaml.safe_load((tmp_path / "deck.yaml").read_text())
    limits = PARSER.parsefile(template, include=[2])[2][151]["isotope"][0]["range"][-1]
    ends = [limits["EL"], limits["EH"]]
    prior = bmcfit.run("deck.yaml", method="gls", write=False).cross_sections["total"].mean
    rows = [[ends[0], 1.02 * float(prior[0])], [ends[1], 0.99 * float(prior[-1])]]
    data = {"columns": ["energy_eV", "cross_section_b"], "rows": rows}
    deck["experiments"] = {"ends": {"observable": "total", "uncertainty": "3%", "data": data}}
    deck["experiments"]["ends"]["energy_width"] = "1%"
    energies = deck["predict"]["energies"] = np.geomspace(*ends, 30)[1:-1].tolist()
    (tmp_path / "deck.yaml").write_text(yaml.safe_dump(deck))
    command("run", "deck.yaml", "--method", "gls")
    export("deck.h5", tmp_path / "o", "--template", template, "--covariance", "none")
    found = process(tmp_path / "o", tmp_path / "njoy", tolerance=0.05)
    for reaction, section in bmcfit.load("deck.h5").cross_sections.items():
        np.testing.assert_allclose(found.at(MT[reaction], energies), section.mean, rtol=1e-3)
    assert broken_rules(tmp_path / "o") <= broken_rules(template)
