"""The width of a point: `energy_width`, and EXFOR's resolution under `resonance_scatter`."""

import re

import numpy as np
import pytest
from example_study import command
from exfor_entries import TOTAL, entry, subentry
from scipy import constants
from scipy.integrate import quad
from urr_decks import cross_sections, urr

import bmcfit
from bmcfit.errors import InputError
from bmcfit.experiments.data.widths import suggested_width
from bmcfit.formats.exfor.entry import read_subentries
from bmcfit.formats.exfor.sets import find_set
from bmcfit.workflow.study import open_deck, read_study

PLAIN = """\
model: {type: urr, target: U-238, max_l: 1}
parameters: {S0: {value: 1e-4, uncertainty: 10%}, S1: 2e-4, Rinf0: -0.1}
solver: {method: gls}
experiments:
  a:
    observable: total
"""
SCATTER = PLAIN.replace("max_l: 1", "max_l: 1, resonance_scatter: true").replace("S1", "D0: 20, S1")
ENERGIES = np.array([10e3, 20e3, 40e3])


def table(energies=ENERGIES):
    return "E_eV,xs_b,err_b\n" + "".join(f"{e},{15 - e / 2e4},0.5\n" for e in energies)


def exfor(*columns, common=None):
    """Each column is its heading, its unit, and a value for each of ENERGIES."""
    columns = [("EN", "EV", *ENERGIES), ("DATA", "B", 15.0, 14.0, 13.0), *columns]
    headings, units, *rows = zip(*columns, ("ERR-S", "B", 0.5, 0.5, 0.5), strict=True)
    return entry(subentry(2, [f"REACTION   {TOTAL}"], (headings, units, rows), common))


@pytest.fixture
def deck(tmp_path):
    def write(*keys, content=None, head=PLAIN):
        (tmp_path / "f").write_text(content or table())
        data = "data: {exfor: f}" if (content or "").startswith("ENTRY") else "data: f"
        (tmp_path / "d.yaml").write_text(head + "".join(f"    {key}\n" for key in (data, *keys)))
        return tmp_path / "d.yaml"

    return write


def measured(path):
    return read_study(open_deck(path).root).design.experiments[0].measurement


def assert_widths(path, widths, energies=ENERGIES):
    points = measured(path)
    np.testing.assert_allclose(points.energy_high - points.energy_low, widths, rtol=1e-5)
    np.testing.assert_allclose((points.energy_high + points.energy_low) / 2, energies)


@pytest.mark.parametrize(
    ("text", "widths"), [("2%", ENERGIES / 50), ("500 eV", 500), ("0.5 keV", 500), ("500", 500)]
)
def test_a_point_becomes_a_bin(deck, text, widths):
    assert_widths(deck(f"energy_width: {text}"), widths)


def test_the_model_is_averaged_over_the_width_and_a_rerun_agrees(deck, tmp_path):
    result = bmcfit.run(deck("energy_width: 60%"), tmp_path / "r.h5")
    values = {"S0": result.posterior.mean[0], "S1": 2e-4, "Rinf0": -0.1}
    model = urr("target: U-238\nmax_l: 1")

    def total(energy):
        return cross_sections(model, ["total"], [energy], values)["total"][0]

    means = [quad(total, 0.7 * e, 1.3 * e)[0] / (0.6 * e) for e in ENERGIES]
    for each in result, bmcfit.run(tmp_path / "r.h5", write=False):
        np.testing.assert_allclose(each.experiments["a"].calculated, means, rtol=1e-5)


def test_bins_are_kept(deck):
    edges = ("EN-MIN", "KEV", None, 19.0, None), ("EN-MAX", "KEV", None, 21.0, None)
    content = exfor(*edges, ("EN-RSL", "EV", 7.0, 7.0, 7.0))
    assert_widths(deck("energy_width: 1%", content=content, head=SCATTER), [100, 2000, 400])
    assert_widths(deck(content=content, head=SCATTER), [7, 2000, 7])


def test_points_are_chosen_and_labelled_by_their_stated_energies(deck, tmp_path):
    keys = "energy_width: 30%", "energy_range: [10 keV, 20 keV]"
    assert_widths(deck(*keys, "exclude: [20 keV]"), 3000, 10e3)
    with pytest.raises(InputError, match="matches no point"):
        measured(deck(*keys, "exclude: [20.5 keV]"))
    (tmp_path / "m").write_text("40 keV,1,0,0\n20 keV,0,1,0.5\n10 keV,0,0.5,1\n")
    points = measured(deck(*keys, "correlation: {file: m, kind: statistical}"))
    np.testing.assert_allclose(points.correlation, [[1, 0.5], [0.5, 1]])


def test_a_copy_with_another_width_is_a_repeat(deck, tmp_path):
    (tmp_path / "g").write_text(table(np.arange(10e3, 30e3, 1e3)))
    other = "  b: {observable: total, data: g, energy_width: 15 keV}\n  a:\n"
    path = deck(content=table(np.arange(25e3, 45e3, 1e3)), head=PLAIN.replace("  a:\n", other))
    assert "'a' has 5 of the same points as 'b'" in command("check", path, status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0%", "must be above zero"),
        ("-5 eV", "must be above zero"),
        ("200%", "reaches zero energy"),
        ("20 keV", "reaches zero energy from the point at 10000 eV"),
        ("2 b", "'b' is not a unit"),
        ("[1, 2]", "expected text"),
        ("wide", "expected a finite number"),
    ],
)
def test_bad_widths(deck, text, cause):
    with pytest.raises(InputError, match=rf"d.yaml:8.*energy_width: .*{cause}"):
        measured(deck(f"energy_width: {text}"))


def test_a_fraction_is_not_taken_for_an_energy(deck):
    with pytest.raises(InputError) as error:
        measured(deck("energy_width: 0.02"))
    offered = re.findall("`(.+?)`", str(error.value))
    for text, widths in zip(offered, (ENERGIES / 50, 0.02), strict=True):
        assert_widths(deck(f"energy_width: {text}"), widths)


def test_an_average_over_a_spectrum_has_no_width(deck):
    head = SCATTER.replace("observable: total", "observable: maxwellian\n    reaction: total")
    keys = "model_range: [10 eV, 300 keV]", "outside: {energies: [1e-3, 1e7], values: [9, 9]}"
    assert_widths(deck(*keys, content=table([1e4]), head=head), 0, 1e4)
    with pytest.raises(InputError, match="unknown key 'energy_width'"):
        measured(deck(*keys, "energy_width: 2%", content=table([1e4]), head=head))


@pytest.mark.parametrize(
    "observable",
    [
        "ratio\n    numerator: capture\n    denominator: total",
        "transmission\n    thickness: 0.01\n    self_shielding: corrected",
    ],
)
def test_ratios_and_transmissions_have_widths(deck, observable):
    head = SCATTER.replace("total", observable).replace("max_l: 1", "max_l: 2, levels: []")
    head = head.replace("S1", "S2: 1e-4, Gg0: 0.02, S1" if "ratio" in head else "S2: 1e-4, S1")
    content = "E_keV,value,error\n10,0.5,0.1\n"
    assert_widths(deck("energy_width: 1%", content=content, head=head), 100, 1e4)
    with pytest.raises(InputError, match="needs the width"):
        measured(deck(content=content, head=head))


def time_of_flight_widths(seconds_per_metre):
    slowness = np.sqrt(constants.m_n / (2 * ENERGIES * constants.e))
    fast, slow = slowness - seconds_per_metre / 2, slowness + seconds_per_metre / 2
    return constants.m_n / (2 * constants.e) * (fast**-2 - slow**-2)


@pytest.mark.parametrize(
    ("headings", "unit", "value", "widths"),
    [
        (["EN-RSL"], "KEV", 0.5, 500),
        (["EN-RSL-FW"], "MEV", 0.001, 1000),
        (["EN-RSL-HW"], "PER-CENT", 1.0, ENERGIES / 50),
        (["+EN-RSL", "-EN-RSL"], "EV", 30.0, 60),
        (["EN-RSL"], "NSEC/M", 0.5, time_of_flight_widths(0.5e-9)),
        (["EN-RSL-HW"], "MICROSEC/M", 1e-4, time_of_flight_widths(0.2e-9)),
    ],
)
def test_the_resolution_counts_only_with_scatter(deck, headings, unit, value, widths):
    in_common = exfor(common=(headings, [unit] * len(headings), [[value] * len(headings)]))
    for content in in_common, exfor(*((each, unit, value, value, value) for each in headings)):
        assert_widths(deck(content=content, head=SCATTER), widths)
        assert_widths(deck(content=content), 0)
        assert_widths(deck("energy_width: 9 eV", content=content, head=SCATTER), 9)
    assert (
        suggested_width(find_set(read_subentries(content.encode(), "f"), "2", None).dataset) is None
    )


def test_the_listing_gives_the_resolution(deck, tmp_path):
    deck(content=exfor(("EN-RSL-HW", "KEV", 0.5, None, 2.0)))
    listed = command("data", tmp_path / "f").stdout
    assert "energy resolution: 1 to 4 keV in full width, 1 blank" in listed


@pytest.mark.parametrize(
    ("content", "offered"),
    [
        (table(np.arange(20e3, 60e3, 500)), "500 eV"),
        (table(np.arange(50e3, 99e3, 2e3)), "2 keV"),
        (table(2e4 * 1.01 ** np.arange(50)), "1%"),
        (table(), "5%"),
        (table([24e3]), "5%"),
        (exfor(("EN-RSL", "KEV", 0.3, None, 1.2)), "3%"),
        (exfor(("EN-RSL", "KEV", 30.0, 0.0, 0.4)), "1%"),
        (exfor(("EN-RSL", "ADEG", 1.0, 1.0, 1.0)), "5%"),
        (exfor(("EN-RSL", "KEV", 1.0, "wide", 1.0)), "5%"),
    ],
)
def test_a_point_with_no_width_is_refused_with_a_line_that_works(deck, content, offered):
    command("check", deck(content=content))
    message = command("check", deck(content=content, head=SCATTER), status=2).stderr
    assert re.search(r"d.yaml:5.*resonance_scatter needs the width.*\(.*f:\d+\)", message)
    line = message.splitlines()[-1].strip()
    assert line.startswith(f"energy_width: {offered}  #")
    checked = command("check", deck(line, content=content, head=SCATTER)).stdout
    assert f"energy_width: {offered}" in checked
