"""Ratios to a standard: a tape or a table, and the uncertainty that all its ratios share."""

import os
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from endf_cases import (
    HIGH,
    LOW,
    TOP,
    cross_section,
    export,
    fit,
    steps_term,
    subsection,
    write_template,
)
from exfor_entries import entry, subentry
from njoy_runs import needs_njoy, process
from scipy.integrate import quad
from urr_decks import cross_sections, urr

import bmcfit
from bmcfit.errors import InputError
from bmcfit.experiments.assemble import assemble
from bmcfit.workflow.study import open_deck, read_study

HEAD = """\
model: {type: urr, target: Ta-181, max_l: 3}
parameters: {S0: {value: 1.7e-4, uncertainty: 1e-15}, S1: 6e-5, S2: 2e-4, S3: 1e-4, Rinf0: 0}
solver: {method: gls, accept_misfit: true}
experiments:
"""
VALUES = {"S0": 1.7e-4, "S1": 6e-5, "S2": 2e-4, "S3": 1e-4, "Rinf0": 0.0}
TABLE = "energies: [10 keV, 50 keV, 200 keV], values: [2, 1, 0.5]"
CAPTURE = "endf: u.endf, reaction: capture"
BINS = [(20e3, 30e3), (40e3, 60e3), (70e3, 90e3)]


def ratio(standard, bins=BINS, *keys, name="a", value=1.0, uncertainty=100.0):
    """The standard over the model's total."""
    rows = [[float(low), float(high), value, uncertainty] for low, high in bins]
    data = f"data: {{columns: [E_low_eV, E_high_eV, ratio, uncertainty], rows: {rows}}}"
    keys = ("observable: ratio", f"numerator: {{{standard}}}", "denominator: total", data, *keys)
    return f"  {name}:\n" + "".join(f"    {key}\n" for key in keys)


@pytest.fixture
def deck(tmp_path):
    write_template(tmp_path / "u.endf")

    def write(*experiments, head=HEAD):
        (tmp_path / "d.yaml").write_text(head + "".join(experiments))
        return tmp_path / "d.yaml"

    return write


def design_of(path):
    return read_study(open_deck(path).root).design


def standard_in(path):
    """Its values at all the points, and their relative covariance by finite differences."""
    design = design_of(path)
    scope, count = assemble(design).scope, len(design.names)
    values = design.prior.mean[:, None] + np.hstack([np.zeros((count, 1)), 1e-6 * np.eye(count)])
    parts = (
        each.observable.above.expression(each.measurement, scope.with_scale(each.energy_scale))
        for each in design.experiments
    )
    found = np.vstack([part.value(None, values) * np.ones(count + 1) for part in parts])
    shifts = (found[:, 1:] / found[:, :1] - 1) / 1e-6
    return found[:, 0], shifts @ shifts.T


def mean(function, low, high):
    return quad(function, low, high, points=[5e4] if low < 5e4 < high else None)[0] / (high - low)


def tabulated(energy):
    return np.interp(energy, [1e4, 5e4, 2e5], [2, 1, 0.5])


@pytest.mark.parametrize("is_denominator", [False, True])
def test_a_table_is_averaged_over_each_bin_at_the_true_energies(deck, is_denominator):
    text = ratio(f"{TABLE}, uncertainty: none", BINS, "energy_scale: 1.01", uncertainty=1e-5)
    if is_denominator:
        text = re.sub("numerator(.*\n +)denominator", r"denominator\1numerator", text)
    model = urr("target: Ta-181\nmax_l: 3")

    def total(energy):
        return cross_sections(model, ["total"], [energy], VALUES)["total"][0]

    expected = np.array([mean(tabulated, *b) / mean(total, *b) for b in 1.01 * np.array(BINS)])
    found = bmcfit.run(deck(text)).experiments["a"].calculated
    np.testing.assert_allclose(found, 1 / expected if is_denominator else expected, rtol=1e-6)


def test_a_column_and_a_percentage_are_shared_by_all_ratios_to_a_table(deck, tmp_path):
    (tmp_path / "s.csv").write_text("E_keV,xs_mb,uncertainty_%\n10,2000,1\n50,1000,4\n200,500,4\n")
    points = [(1e4, 1e4)], [(5e4, 5e4)]
    for keys, common in ("", 0), (", uncertainty: [uncertainty, 2%]", 4e-4):
        first = ratio(f"file: s.csv{keys}", points[0])
        values, matrix = standard_in(deck(first, ratio(f"file: s.csv{keys}", points[1], name="b")))
        np.testing.assert_allclose(values, [2, 1])
        np.testing.assert_allclose(matrix, np.outer([0.01, 0.04], [0.01, 0.04]) + common, 1e-5)


def test_different_tables_share_nothing(deck):
    other = ratio(f"{TABLE.replace('0.5', '0.6')}, uncertainty: 3%", BINS[1:2], name="b")
    matrix = standard_in(deck(ratio(f"{TABLE}, uncertainty: 2%", BINS[:1]), other))[1]
    np.testing.assert_allclose(matrix, np.diag([4e-4, 9e-4]), 1e-5)


def test_two_tables_of_one_named_standard_share_its_uncertainty(deck):
    named = "nuclide: Au-197, reaction: capture"
    other = ratio(f"{TABLE.replace('0.5', '0.6')}, {named}, uncertainty: 3%", BINS[1:2], name="b")
    matrix = standard_in(deck(ratio(f"{TABLE}, {named}, uncertainty: 2%", BINS[:1]), other))[1]
    np.testing.assert_allclose(matrix, np.outer([0.02, 0.03], [0.02, 0.03]), 1e-5)


def test_the_ratios_to_a_tape_share_its_covariance(deck):
    """Its MF33 is 2% below 50 keV and 5% above, fully correlated, and 1% more."""
    path = deck(ratio(CAPTURE, BINS[:1]), ratio(CAPTURE, BINS[2:], name="b"))
    expected = np.outer([0.02, 0.05], [0.02, 0.05]) + 1e-4
    np.testing.assert_allclose(standard_in(path)[1], expected, rtol=1e-5)
    assert design_of(path).names[1:] == ("standard.U-238.mode_1", "standard.U-238.mode_2")


def test_precise_ratios_are_no_better_than_their_standard(deck):
    loose, point = HEAD.replace("1e-15", "50%"), [(2e4, 2e4)]
    truth = float(bmcfit.run(deck(ratio(CAPTURE, point))).experiments["a"].calculated[0])
    first = ratio(CAPTURE, point, value=truth, uncertainty=1e-4 * truth)
    second = ratio(CAPTURE, point, name="b", value=1.0001 * truth, uncertainty=1e-4 * truth)
    path = deck(first, second, "predict: {energies: [20 keV]}", head=loose)
    total = bmcfit.run(path).cross_sections["total"]
    assert total.covariance[0, 0] ** 0.5 / total.mean[0] == pytest.approx(5e-4**0.5, rel=0.01)


def test_a_result_holds_the_tape_and_runs_again(deck, tmp_path):
    first = bmcfit.run(deck(ratio(CAPTURE)), output=tmp_path / "r.h5")
    (tmp_path / "u.endf").unlink()
    again = bmcfit.run(tmp_path / "r.h5", output=tmp_path / "again.h5")
    assert again.nuisance.names == first.nuisance.names
    assert (again.experiments["a"].calculated == first.experiments["a"].calculated).all()


def test_modes_that_no_point_can_tell_are_left_out(deck, tmp_path):
    bounds = np.geomspace(2e4, 2e5, 101)
    matrix = 4e-4 * np.exp(-(np.subtract.outer(*[np.log(bounds[1:])] * 2) ** 2))
    rows = [row[index:] for index, row in enumerate(matrix.tolist())]
    term = {"LB": 5, "LS": 1, "NE": 101, "E": bounds.tolist(), "F": rows}
    section = {"MTL": 0, "NL": 1, "subsection": [subsection(102, term)]}
    write_template(tmp_path / "u.endf", lambda files: files.update({33: {102: section}}))
    middles = np.sqrt(bounds[1:] * bounds[:-1])[20:]
    path = deck(ratio(CAPTURE, zip(middles, middles, strict=True), uncertainty=0.01))
    assert len(design_of(path).names) <= 1 + 6
    np.testing.assert_allclose(standard_in(path)[1], matrix[20:, 20:], atol=4e-6)


def test_an_absolute_variance_is_taken_of_the_cross_section(deck, tmp_path):
    def edit(files):
        term = steps_term(0, [1e-5, TOP], [1e-4, 0.0])
        files[33] = {102: {"MTL": 0, "NL": 1, "subsection": [subsection(102, term)]}}

    write_template(tmp_path / "u.endf", edit)
    values, matrix = standard_in(deck(ratio(CAPTURE)))
    np.testing.assert_allclose(matrix * np.outer(values, values), 1e-4, rtol=0.02)


def reference(name):
    path = Path(os.environ.get("BMCFIT_REFERENCE_DATA", "absent")) / "data" / name
    if not path.exists():
        pytest.skip("needs the evaluation")
    return path


def _with_true_total(files):
    files[3][1] = cross_section(
        (1e-5, 0.0), (HIGH, 0.53), (HIGH, 11.171), (1e6, 11.817), (TOP, 3.2)
    )


def made_up(folder):
    return write_template(folder / "u.endf", _with_true_total)


def with_mf32(folder):
    result = fit(folder, "U-238", "parameters.Rinf0=-0.12")
    export(result, folder / "own.endf", "--covariance", "mf32", "--energy-range", 2e4, 3e4)
    return folder / "own.endf"


def plutonium(folder):
    return reference("whole-tapes/n-094_Pu_241-ENDF8.0.endf")


@needs_njoy
@pytest.mark.parametrize(
    ("source", "reactions", "low", "high"),
    [
        (made_up, {"elastic": 2, "capture": 102}, 1.01 * HIGH, 1.5 * HIGH),
        (with_mf32, {"elastic": 2, "capture": 102}, 20.1e3, 29.9e3),
        (plutonium, {"fission": 18, "capture": 102}, 5e3, 100e3),
    ],
)
def test_a_tape_gives_what_njoy_finds_in_it(deck, tmp_path, source, reactions, low, high):
    """They have a derived covariance, one of parameters, and LSSF=0."""
    tape = source(tmp_path)
    # ERRORR samples the effect of MF32 in steps of over 1%, and loses it in narrower groups.
    bounds = np.geomspace(low, high, 6 if source is with_mf32 else 41).round()
    njoy = process(tape, tmp_path / "njoy", [1.0, *bounds, TOP], tolerance=0.01)
    bins = list(pairwise(bounds))
    standards = {each: f"endf: {tape}, reaction: {each}" for each in reactions}
    path = deck(
        *(ratio(s, bins, name=r, value=len(r) + 0.1 * ord(r[0])) for r, s in standards.items())
    )
    values, matrix = standard_in(path)
    expected = np.concatenate([njoy.groups[mt] for mt in reactions.values()])
    inner = np.flatnonzero(np.tile(np.pad(np.ones(len(bins)), 1), len(reactions)))
    expected, absolute = expected[inner], njoy.covariance(list(reactions.values()))
    relative = absolute[np.ix_(inner, inner)] / np.outer(expected, expected)
    std = np.sqrt(relative.diagonal())
    # ERRORR weighs by 1/E, and RECONR draws straight lines between its own energies.
    np.testing.assert_allclose(values, expected, rtol=0.005)
    # Those steps also move its variances by up to 4% from one group to the next.
    room = 0.04 if source is with_mf32 else 0.02
    assert np.abs((matrix - relative) / np.outer(std, std)).max() < room


def exfor_ratio(folder, standard, of="92-U-238(N,G)92-U-239"):
    code = f"REACTION   ((73-TA-181(N,TOT),,SIG)/({of},,SIG))"
    data = ("EN", "DATA", "ERR-S"), ("KEV", "NO-DIM", "NO-DIM"), [(30.0, 20.0, 10.0)]
    (folder / "r.x4").write_text(entry(subentry(2, [code], data)))
    keys = f"numerator: total, denominator: {{{standard}}}, data: {{exfor: r.x4}}"
    return f"  a: {{observable: ratio, {keys}}}\n"


@pytest.mark.parametrize("standard", [CAPTURE, TABLE, f"{TABLE}, nuclide: u238, reaction: capture"])
def test_an_exfor_ratio_is_accepted(deck, tmp_path, standard):
    (experiment,) = design_of(deck(exfor_ratio(tmp_path, standard))).experiments
    assert experiment.measurement.value.tolist() == [20]


@pytest.mark.parametrize("standard", ["endf: u.endf, reaction: total", f"{TABLE}, nuclide: Au-197"])
def test_an_exfor_ratio_to_something_else_is_refused(deck, tmp_path, standard):
    with pytest.raises(InputError, match="but the experiment measures"):
        design_of(deck(exfor_ratio(tmp_path, standard)))


def test_an_isotope_does_not_stand_for_its_element(deck, tmp_path):
    with pytest.raises(InputError, match="natural U, and not for U-238"):
        design_of(deck(exfor_ratio(tmp_path, CAPTURE, "92-U-0(N,G)")))


@pytest.mark.parametrize("standard", [TABLE, CAPTURE])
def test_a_standard_that_counts_as_exact_is_pointed_out(deck, tmp_path, standard):
    write_template(tmp_path / "u.endf", lambda files: files.update({33: {}}))
    (note,) = design_of(deck(ratio(standard))).experiments[0].measurement.notes
    percentage, exact = re.findall("`(uncertainty: .*?)`", note)
    assert not design_of(deck(ratio(f"{standard}, {exact}"))).experiments[0].measurement.notes
    np.testing.assert_allclose(standard_in(deck(ratio(f"{standard}, {percentage}")))[1], 4e-4, 1e-5)
    assert not standard_in(deck(ratio(f"{standard}, {exact}")))[1].any()


@pytest.mark.parametrize(
    "part",
    [
        subsection(102, steps_term(1, [5e4, TOP], [1e-4, 0.0])),
        subsection(
            102,
            derived=[
                {"LTY": 1, "E1": 1e-5, "E2": TOP, "MATS": 9228, "MTS": 18, "NEI": 2}
                | {"XMFS": 0.0, "XLFSS": 0.0, "E": [1e-5, TOP], "WE": [1.0, 0.0]}
            ],
        ),
    ],
)
def test_a_covariance_that_is_not_whole_must_be_replaced(deck, tmp_path, part):
    section = {"MTL": 0, "NL": 1, "subsection": [part]}
    write_template(tmp_path / "u.endf", lambda files: files.update({33: {102: section}}))
    with pytest.raises(InputError, match=r"no variance at 20|MAT 9228") as refusal:
        design_of(deck(ratio(CAPTURE)))
    (line,) = re.findall("`(uncertainty: .*?)`", str(refusal.value))
    np.testing.assert_allclose(standard_in(deck(ratio(f"{CAPTURE}, {line}")))[1], 0.05**2, 1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ratio(CAPTURE, [(0.9 * LOW, 2 * LOW)]), "resolved resonances up to"),
        (ratio(TABLE, [(5e3, 2e4)]), "not given for the point at 5000 to 20000 eV"),
        (ratio(TABLE, [(5e3, 5e3)]), "not given for the point at 5000 eV"),
        (ratio("endf: u.endf, reaction: fission"), "no cross section for this reaction"),
        (ratio("endf: u.endf, reaction: captur"), "did you mean 'capture'"),
        (ratio(f"{CAPTURE}, nuclide: Au-197"), "holds U-238"),
        (ratio(f"{CAPTURE}, uncertainty: 0.02"), "give a percentage"),
        (ratio(CAPTURE, BINS, "energy_scale: {value: 1, uncertainty: 1%}"), "a fixed number"),
        (ratio(CAPTURE).replace("total", f"{{{TABLE}}}"), "a standard too"),
    ],
)
def test_refusals(deck, text, message):
    with pytest.raises(InputError, match=message):
        design_of(deck(text))
