"""The systematic uncertainties that a file states are used or named, and advice on them works."""

import re

import numpy as np
import pytest
import yaml
from endf_cases import write_template
from example_study import command
from exfor_entries import CAPTURE, entry, simple, subentry

import bmcfit
from bmcfit.errors import InputError
from bmcfit.workflow.study import open_study

HEAD = """\
model: {type: urr, target: U-238, max_l: 2, levels: [[44.916 keV, 2+], [148.38 keV, 4+]]}
parameters:
  S0: {value: 1e-4, uncertainty: 10%}
  S1: 1.8e-4
  S2: 1e-4
  Rinf0: -0.1
  D0: 20
  Gg0: 0.024
predict: {reactions: [capture], energies: [30 keV]}
experiments:
"""
TOTAL = """\
  a:
    observable: total
    data: {exfor: f.x4, subentry: "002"}
"""


@pytest.fixture
def study(tmp_path):
    def study(content, keys="", experiments=TOTAL):
        (tmp_path / "f.x4").write_text(content)
        lines = "".join(f"    {line.strip()}\n" for line in keys.splitlines())
        (tmp_path / "deck.yaml").write_text(HEAD + experiments + lines)
        return open_study(tmp_path / "deck.yaml")

    return study


def systematic(study):
    """The relative uncertainty that is common to all points, at the first."""
    experiment = study.design.experiments[0]
    squares = [component.relative[0] ** 2 for component in experiment.measurement.components]
    prior = dict(zip(study.design.names, study.design.prior.std, strict=True))
    return np.sqrt(sum(squares) + prior.get(f"{experiment.name}.normalization", 0) ** 2)


def analysis(*codes):
    return [f"{'ERR-ANALYS' if i == 0 else '':<11}{code}" for i, code in enumerate(codes)]


def with_monitor(error_unit, error, monitor=("MONIT", "B", 1946.0)):
    headings, units, values = zip(monitor, ("MONIT-ERR", error_unit, error), strict=True)
    return entry(simple(), common=(headings, units, [values]))


PARTS = analysis("(ERR-1) Sample mass", "(ERR-2) Detector efficiency")
APART = analysis("(ERR-T) Total, excluding the error of the monitor")


@pytest.mark.parametrize("keys", ["", "uncertainty: ERR-S", "uncertainty: [ERR-S, 0.1%]"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (entry(simple(errors={"ERR-S": 1.0, "ERR-SYS": 4.0})), 0.04),
        (entry(simple(errors={"ERR-S": 3.0, "ERR-T": 5.0})), 0.04),
        (entry(simple(errors={"ERR-S": 1.0, "ERR-1": 3.0, "ERR-2": 4.0}, bib=PARTS)), 0.05),
        (entry(simple(errors={"ERR-S": 1.0, "MONIT-ERR": 2.0})), 0.02),
        (entry(simple(errors={"ERR-S": 3.0, "ERR-SYS": 1.0, "ERR-T": 5.0})), 0.04),
        (entry(simple(errors={"ERR-S": 3.0, "ERR-T": 5.0, "MONIT-ERR": 3.0}, bib=APART)), 0.05),
        (with_monitor("B", 51.0), 51 / 1946),
        (with_monitor("MB", 51000.0), 51 / 1946),
        (entry(simple(bib=analysis("(ERR-1,5.,10.) Standard"))), 0.075),
        (entry(simple(bib=analysis("(ERR-SYS,,3.)", "(ERR-1,1.,2.) Mass"))), 0.03),
        (entry(simple(bib=analysis("(ERR-1,1.,2.) Statistics of the background"))), 0),
    ],
)
def test_what_an_entry_states_is_used(study, content, expected, keys):
    found = study(content, keys)
    assert (systematic(found), found.warnings) == (pytest.approx(expected), ())


@pytest.mark.parametrize(
    ("content", "keys", "warning"),
    [
        (with_monitor("B", 51.0), "correlated: []", "MONIT-ERR of 2.6%"),
        (with_monitor("B", 51.0), "uncertainty: 2%", "MONIT-ERR of 2.6%"),
        (with_monitor("B", 51.0), "normalization: {value: 1, uncertainty: 1%}", "MONIT-ERR of 2.6"),
        (with_monitor("B", 51.0, ("EN-NRM", "EV", 1.0)), "", "MONIT-ERR of 99999002 is left out"),
        (entry(simple(bib=analysis("(ERR-1,5.,10.) Standard"))), "correlated: []", "ERR-1 of 7.5%"),
    ],
)
def test_what_is_not_used_is_named(study, content, keys, warning):
    (found,) = study(content, keys).warnings
    assert warning in found


def test_what_is_taken_out_of_a_total_is_put_back(study):
    content = entry(simple(errors={"ERR-T": 13.0, "ERR-1": 3.0}))
    found = study(content, "uncertainty: {total: ERR-T, minus: [ERR-1, 4%]}")
    assert systematic(found) == pytest.approx(0.05)
    assert found.design.experiments[0].measurement.uncertainty[0] == pytest.approx(1.2)


@pytest.mark.parametrize(
    "keys",
    [
        "correlated: [ERR-1]",
        "uncertainty: {total: ERR-T, minus: [ERR-1, ERR-2]}\ncorrelated: [ERR-1]",
        "uncertainty: {total: ERR-T, minus: [ERR-1, ERR-2]}\ncorrelated: []",
    ],
)
def test_the_line_for_what_is_left_out_puts_it_in(study, keys):
    errors = {"ERR-S": 12.0, "ERR-T": 13.0, "ERR-1": 3.0, "ERR-2": 4.0}
    content = entry(simple(errors=errors, bib=PARTS))
    (warning,) = study(content, keys).warnings
    mended = study(content, re.sub("correlated.*", warning.split("`")[1], keys))
    assert (systematic(mended), mended.warnings) == (pytest.approx(0.05), ())


def test_an_uncertainty_that_includes_the_monitor_is_a_total(study):
    bib = analysis("(DATA-ERR) Includes the error of the monitor")
    content = entry(simple(errors={"DATA-ERR": 5.0, "MONIT-ERR": 3.0}, bib=bib))
    with pytest.raises(InputError, match="DATA-ERR is a total") as refusal:
        study(content, "uncertainty: DATA-ERR")
    mended = study(content, offered(refusal.value)[0])
    statistical = mended.design.experiments[0].measurement.uncertainty[0]
    assert (statistical, systematic(mended)) == pytest.approx((0.4, 0.03))


def test_the_halves_of_a_set_share_its_systematic_uncertainty(study):
    content = entry(simple(errors={"ERR-S": 1.0, "ERR-SYS": 4.0}))
    halves = "".join(
        f"{TOTAL.replace('a:', f'{name}:', 1)}    energy_range: {limits}\n"
        for name, limits in (("a", "[1 keV, 15 keV]"), ("b", "[15 keV, 100 keV]"))
    )
    assert study(content, experiments=halves).design.names == ("S0", "a.ERR-SYS")


def test_figures_that_only_a_code_gives_are_listed(tmp_path):
    codes = analysis("(ERR-1,5.,10.) Standard", "(ERR-T,6.,12.) Total")
    (tmp_path / "f.x4").write_text(entry(simple(bib=codes)))
    listed = command("data", tmp_path / "f.x4").output
    assert re.search(r"ERR-1 +7.5% +systematic.*5 to 10%", listed)
    assert "ERR-T is 6 to 12%" in listed


def offered(error):
    return str(error).split("\n", 1)[1].split("\n  or\n")


@pytest.mark.parametrize(
    ("errors", "bib", "least"),
    [
        ({"ERR-T": 6.0, "ERR-1": 3.0, "ERR-2": 4.0}, PARTS, 0.05),
        ({"ERR-T": 5.0, "ERR-S": 3.0}, (), 0.04),
        ({"ERR-T": 5.0}, analysis("(ERR-1,2.5,2.5) Flux"), 0.025),
        # Parts that hold for some energies only may exceed the total.
        ({"ERR-T": 4.0, "ERR-1": 3.0, "ERR-2": 4.0}, PARTS, 0.035),
    ],
)
def test_a_total_with_systematic_parts_is_not_taken_as_independent(study, errors, bib, least):
    content = entry(simple(errors=errors, bib=bib))
    with pytest.raises(InputError, match=r"deck.yaml:11.*ERR-T is a total") as refusal:
        study(content, "uncertainty: ERR-T")
    assert least - 1e-9 <= systematic(study(content, offered(refusal.value)[0])) <= 0.05 + 1e-9
    assert "uncertainty: ERR-T " not in str(refusal.value)


def test_the_total_of_one_point_leaves_nothing_out(study):
    data = (["EN", "DATA", "ERR-T", "MONIT-ERR"], ["KEV", "B", "B", "PER-CENT"], [[30, 13, 1, 2.0]])
    content = entry(subentry(2, ["REACTION   (92-U-238(N,TOT),,SIG)"], data))
    assert study(content, "uncertainty: ERR-T").warnings == ()


def test_an_asymmetric_uncertainty_counts_once(study):
    found = study(entry(simple(errors={"+ERR-S": 3.0, "-ERR-S": 1.0})))
    measurement = found.design.experiments[0].measurement
    assert measurement.uncertainty / measurement.value == pytest.approx(0.02)


def test_parts_are_taken_if_a_total_is_below_its_statistical_part(study):
    headings, units = ["EN", "DATA", "ERR-S", "ERR-T", "ERR-SYS"], ["KEV", "B", *["PER-CENT"] * 3]
    rows = [[30, 13, 3.0, 9.0, 2.0], [40, 13, 3.0, 9.0, 2.0], [50, 13, 3.0, 2.0, 2.0]]
    content = entry(subentry(2, ["REACTION   (92-U-238(N,TOT),,SIG)"], (headings, units, rows)))
    assert systematic(study(content)) == pytest.approx(0.02)


def test_a_total_that_lists_no_parts_may_be_independent(study):
    assert systematic(study(entry(simple(errors={"ERR-T": 5.0})), "uncertainty: ERR-T")) == 0


TIGHT = [[0.04, 0.0799, 0.1598], [0.0799, 0.16, 0.3196], [0.1598, 0.3196, 0.64]]


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "normalization: {value: 1, uncertainty: 1.5%}",
        "normalization: 1.02",
        "correlated: [ERR-1]",
        f"covariance: {{kind: total, rows: {TIGHT}}}",
        f"covariance: {{kind: systematic, rows: {TIGHT}}}",
    ],
)
@pytest.mark.parametrize(
    "errors",
    [
        {"ERR-1": 1.0},
        {"DATA-ERR": 2.0, "ERR-1": 1.0},
        {"ERR-T": 2.0, "ERR-1": 1.0},
        {"ERR-T": 5.0, "ERR-1": 3.0, "ERR-2": 4.0},
        {"ERR-T": 0.3, "ERR-1": 0.1},
    ],
)
def test_every_offered_line_works(study, errors, keys):
    if "total" in keys or "correlated" not in keys:
        errors = errors | {"ERR-3": 0.01}
    content = entry(simple(errors=errors))
    with pytest.raises(InputError, match="unclear") as refusal:
        study(content, keys)
    for way in offered(refusal.value):
        assert study(content, f"{keys}\n{way}").design.experiments[0].measurement.uncertainty.all()


def test_the_line_for_a_file_without_uncertainties_works_at_a_value_of_zero(study):
    data = (["EN", "DATA"], ["KEV", "B"], [[10.0, 0.0], [20.0, 12.0]])
    content = entry(subentry(2, ["REACTION   (92-U-238(N,TOT),,SIG)"], data))
    with pytest.raises(InputError, match="gives no uncertainties") as refusal:
        study(content)
    (way,) = offered(refusal.value)
    assert study(content, way).design.experiments[0].measurement.uncertainty.tolist() == [0.1, 0.1]


MAXWELLIAN = """\
  a:
    observable: maxwellian
    reaction: capture
    model_range: [0.001 eV, 600 keV]
    data: {exfor: f.x4, subentry: "002"%s}
"""


def average(heading, energy, modifier=",,MXW"):
    data = ([heading, "DATA", "ERR-S"], ["KEV", "MB", "MB"], [[energy, 400.0, 10.0]])
    return entry(subentry(2, [f"REACTION   {CAPTURE[:-1]}{modifier})"], data))


@pytest.mark.parametrize("heading", ["EN-MEAN", "EN", "EN-DUMMY", "EN-APRX"])
def test_the_deck_says_what_a_maxwellians_energy_is(study, heading):
    content = average(heading, 45.0)
    with pytest.raises(InputError, match=f"{heading} = 45 keV and no KT") as refusal:
        study(content, experiments=MAXWELLIAN % "")
    lines = re.findall("`(energy: .*?)`", str(refusal.value))
    found = [study(content, experiments=MAXWELLIAN % f", {line}") for line in lines]
    assert [each.design.experiments[0].measurement.energy_low[0] for each in found] == [45e3, 30e3]
    with pytest.raises(InputError, match="has no KT"):
        study(average("KT", 30.0), experiments=MAXWELLIAN % ", energy: mean")


@pytest.mark.parametrize("heading", ["KT", "KT-DUMMY", "EN-DUMMY"])
def test_a_spectrum_is_not_taken_for_a_point(study, heading):
    with pytest.raises(InputError, match=f"given at {heading}, which stands for a whole spectrum"):
        study(average(heading, 30.0, ""), experiments=TOTAL.replace("total", "capture"))


def samples(second_thickness):
    def sample(number, other, thickness):
        bib = ["REACTION   (92-U-238(N,TOT),,TRN)", f"STATUS     (COREL,99999{other:03})"]
        rows = [[e, np.exp(-13 * thickness).round(4) + number / 1e4, 0.6, 1.0] for e in (30, 40.0)]
        data = (["EN", "DATA", "ERR-S", "ERR-T"], ["KEV", "NO-DIM", "PER-CENT", "PER-CENT"], rows)
        return subentry(number, bib, data, (["THICKNESS"], ["ATOMS/B"], [[thickness]]))

    return entry(sample(2, 3, 0.01), sample(3, 2, second_thickness))


TRANSMISSIONS = "".join(
    f"  {name}:\n    observable: transmission\n    self_shielding: corrected\n"
    f"    data: {{exfor: f.x4, subentry: '00{number}'}}\n"
    for name, number in (("thin", 2), ("thick", 3))
)


def test_samples_of_one_experiment_share_their_systematic_uncertainty(study):
    found = study(samples(0.03), experiments=TRANSMISSIONS)
    assert (found.design.names, found.warnings) == (("S0", "thin.systematic"), ())
    assert [len(each.measurement.components) for each in found.design.experiments] == [1, 1]
    apart = study(samples(0.03), "normalization: {value: 1, uncertainty: 1%}", TRANSMISSIONS)
    assert "measurement as those of thick, but they share no uncertainty" in apart.warnings[0]
    with pytest.raises(InputError, match="the same reaction, sample and energies"):
        study(samples(0.01), experiments=TRANSMISSIONS)


def real(reference_data, subentry, observable, target, energies, **keys):
    folder = "exfor" if subentry.startswith("14686") else "more-exfor"
    data = {"exfor": str(reference_data / "data" / folder / f"{subentry[:5]}.x4")}
    experiment = {"observable": observable, "data": data | {"subentry": subentry}}
    return {
        "model": {"type": "urr", "target": target, "max_l": 2, "levels": []},
        "parameters": {"S0": {"value": 1e-4, "uncertainty": "60%"}, "S2": 1e-4}
        | {"S1": {"value": 2e-4, "uncertainty": "80%"}, "scattering_radius": 7}
        | (
            {"D0": 19.4, "Gg0": {"value": 0.14, "uncertainty": 0.04}}
            if observable == "capture"
            else {}
        ),
        "experiments": {"a": experiment | {"energy_range": energies} | keys},
        "predict": {
            "reactions": ["capture" if observable == "capture" else "total"],
            "energies": [3e4],
        },
        "solver": {"method": "gls", "accept_misfit": True},
    }


@pytest.mark.parametrize(
    ("arguments", "keys", "least"),
    [
        (("40967003", "capture", "Ag-109", [5e3, 8e4]), {"uncertainty": "ERR-T"}, 0.025),
        (
            ("14686002", "transmission", "Ta-181", [2.5e3, 1.3e5]),
            {"self_shielding": 1, "covariance": {"kind": "total"}},
            0.005,
        ),
    ],
)
def test_the_lines_offered_for_real_entries_work(reference_data, arguments, keys, least):
    with pytest.raises(InputError) as refusal:
        bmcfit.run(real(reference_data, *arguments, **keys), write=False)
    results = [
        bmcfit.run(real(reference_data, *arguments, **keys | yaml.safe_load(way)), write=False)
        for way in offered(refusal.value)
    ]
    (predicted,) = results[0].cross_sections.values()
    assert predicted.std[0] / predicted.mean[0] > least


def test_init_tells_the_parts_of_a_total_apart(tmp_path):
    write_template(tmp_path / "tape")
    rows = [[energy, 13.0, 6.0, 3.0, 4.0] for energy in (30.0, 50.0, 70.0)]
    data = (["EN", "DATA", "ERR-T", "ERR-1", "ERR-2"], ["KEV", "B", *["PER-CENT"] * 3], rows)
    content = entry(subentry(2, ["REACTION   (92-U-238(N,TOT),,SIG)", *PARTS], data))
    (tmp_path / "f.x4").write_text(content)
    start = ["init", "--endf", tmp_path / "tape", "--exfor", tmp_path / "f.x4"]
    refusal = command(*start, "--uncertainty", "99999002=ERR-T", status=2)
    assert "leave out its --uncertainty" in refusal.stderr
    command(*start, "-o", tmp_path / "deck.yaml")
    assert systematic(open_study(tmp_path / "deck.yaml")) == pytest.approx(0.05)
