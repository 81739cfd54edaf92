"""`bins`: raw channels averaged, with their uncertainties and their calculated values."""

import os
from pathlib import Path

import numpy as np
import pytest

import bmcfit
from bmcfit.errors import InputError
from bmcfit.workflow.study import open_deck, read_study

HEAD = """\
model: {type: urr, target: U-238, max_l: 1}
parameters:
  S0: {value: 1e-4, uncertainty: 30%}
  S1: 2e-4
  Rinf0: -0.1
solver: {method: gls}
experiments:
"""
SCATTER = HEAD.replace("max_l: 1", "max_l: 1, resonance_scatter: true").replace(
    "  S1", "  D0: 20\n  S1"
)
PINNED = HEAD.replace("30%", "0.0001%")
CAPTURE = PINNED.replace("  S1", "  D0: 20\n  Gg0: 23 meV\n  S1").replace(
    "l: 1", "l: 1, levels: []"
)
EVEN = np.arange(10_050.0, 14_000, 100)
EDGES = "bins: [10 keV, 12 keV, 14 keV]"


def write_table(path, columns):
    rows = np.column_stack(np.broadcast_arrays(*columns.values()))
    np.savetxt(path, rows, "%.17g", ",", header=",".join(columns), comments="")


@pytest.fixture
def deck(tmp_path):
    def write(columns, *keys, head=HEAD, observable="total"):
        write_table(tmp_path / "f.csv", columns)
        lines = "".join(
            f"    {key}\n" for key in (f"observable: {observable}", "data: f.csv", *keys)
        )
        (tmp_path / "d.yaml").write_text(f"{head}  a:\n{lines}")
        return tmp_path / "d.yaml"

    return write


def flat(energies=EVEN):
    return {"E_eV": energies, "xs_b": 14.0, "err_b": 0.5}


def measured(path):
    return read_study(open_deck(path).root).design.experiments[0].measurement


def fitted(path):
    return bmcfit.run(path).experiments["a"]


def test_even_channels_give_the_plain_mean_whatever_their_uncertainties(deck):
    rng = np.random.default_rng(0)
    y, u, shift = rng.normal(1, 3, 40), rng.uniform(0.1, 2, 40), np.linspace(-0.1, 0.3, 40)
    columns = {"E_eV": EVEN, "xs_b": y, "stat_b": u, "sys_b": shift}
    found = measured(deck(columns, EDGES, "correlated: [sys, 2%]"))
    assert (found.energy_low.tolist(), found.energy_high.tolist()) == ([1e4, 12e3], [12e3, 14e3])
    np.testing.assert_allclose(found.value, y.reshape(2, -1).mean(1))
    np.testing.assert_allclose(found.uncertainty, np.linalg.norm(u.reshape(2, -1), axis=1) / 20)
    column, percent = found.components
    np.testing.assert_allclose(column.shift(found.value), shift.reshape(2, -1).mean(1))
    np.testing.assert_allclose(percent.shift(np.array([1.0, 5.0])), [0.02, 0.1])


def test_rows_with_bins_weigh_by_width_and_go_whole_to_one_bin(deck):
    edges = np.array([9.5, 10.5, 11, 12.4, 13, 14, 15]) * 1e3
    columns = {"E_low_eV": edges[:-1], "E_high_eV": edges[1:], "xs_b": np.arange(6.0), "err_b": 1}
    found = measured(deck(columns, EDGES))
    np.testing.assert_allclose(found.value, [(0.5 * 1 + 1.4 * 2) / 1.9, (0.6 * 3 + 4) / 1.6])
    np.testing.assert_allclose([found.energy_low, found.energy_high], [edges[1:4:2], edges[3:6:2]])


def test_a_point_on_an_edge_is_taken_once_and_empty_bins_are_left_out(deck):
    energies = np.arange(9e3, 15_001, 500)
    found = measured(deck(flat(energies), "bins: [10 keV, 12 keV, 12.1 keV, 12.2 keV, 14 keV]"))
    assert found.binning.counts.tolist() == [4, 1, 4]


def test_neighbours_of_a_gap_do_not_stand_for_it(deck):
    kept = (EVEN < 10.5e3) | (EVEN > 11.5e3)
    columns = {"E_eV": EVEN, "xs_b": np.random.default_rng(1).uniform(5, 20, 40), "err_b": 1.0}
    excluded = measured(deck(columns, EDGES, "exclude: [[10.5 keV, 11.5 keV]]"))
    missing = measured(deck({**columns, "E_eV": EVEN[kept], "xs_b": columns["xs_b"][kept]}, EDGES))
    expected = columns["xs_b"][:20][kept[:20]].mean()
    assert [excluded.value[0], missing.value[0]] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("kind", ["statistical", "systematic"])
def test_a_matrix_is_averaged_on_both_sides(deck, tmp_path, kind):
    matrix = 0.04 * 0.8 ** np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    np.savetxt(tmp_path / "c.txt", matrix)
    columns = flat() if kind == "systematic" else {"E_eV": EVEN, "xs_b": 14.0}
    found = measured(deck(columns, EDGES, f"covariance: {{file: c.txt, kind: {kind}, unit: b2}}"))
    if kind == "statistical":
        covariance = found.correlation * np.outer(found.uncertainty, found.uncertainty)
    else:
        shifts = np.array([each.shift(found.value) for each in found.components])
        covariance = shifts.T @ shifts
    np.testing.assert_allclose(covariance, matrix.reshape(2, 20, 2, 20).mean((1, 3)))


@pytest.mark.parametrize("power", [0.5, 1])
def test_the_variance_follows_the_mean_as_it_follows_the_channels(deck, power):
    y = np.random.default_rng(2).lognormal(2, 1, 40)
    found = measured(deck({"E_eV": EVEN, "xs_b": y, "err_b": 0.1 * y**power}, EDGES))
    a, b, c = found.variance_law.T
    t = 2 * found.value
    np.testing.assert_allclose(a + b * t + c * t**2, found.uncertainty**2 * 4**power)


@pytest.mark.parametrize("seed", range(4))
def test_empty_channels_do_not_hide_the_law_of_counts_less_a_background(deck, seed):
    counts = np.random.default_rng(seed).poisson(6, 6000)
    columns = {
        "E_eV": 1e4 + np.arange(6000) / 2,
        "xs_b": (counts - 5) / 2,
        "err_b": counts**0.5 / 2,
    }
    found = measured(deck(columns, EDGES))
    a, b, c = found.variance_law.T
    np.testing.assert_allclose((b + 2 * c * found.value) * found.binning.counts, 0.5, rtol=0.02)
    np.testing.assert_allclose(a / b, 2.5, rtol=0.02)


SAMPLES = {
    "capture": ({"xs_b": 0.5, "err_b": 10}, ()),
    "ratio": ({"ratio": 0.03, "err": 1}, ("numerator: capture", "denominator: total")),
    "transmission": ({"transmission": 0.5, "err": 5}, ("thickness: 0.08 atoms/b",)),
}


@pytest.mark.parametrize("observable", SAMPLES)
def test_the_calculated_value_is_the_mean_of_the_channels_own(deck, observable):
    energies = np.arange(3025.0, 40e3, 50)
    columns, keys = SAMPLES[observable]
    columns = {"E_eV": energies, **columns}
    if observable == "transmission":
        columns["self_shielding"] = 1 + 2e3 / energies
    keys += ("exclude: [[4 keV, 9 keV], [30 keV, 39 keV]]", "normalization: 1.1")
    head = PINNED if observable == "transmission" else CAPTURE
    channels = fitted(deck(columns, *keys, head=head, observable=observable))
    keys += ("bins: [1 keV, 12 keV, 100 keV]",)
    bins = fitted(deck(columns, *keys, head=head, observable=observable))
    is_low = channels.energy < 12e3
    expected = [channels.calculated[side].mean() for side in (is_low, ~is_low)]
    np.testing.assert_allclose(bins.calculated, expected, rtol=5e-5)


def test_samples_are_binned_apart(deck):
    thickness = np.tile([0.02, 0.01], 40)
    columns = {"E_eV": EVEN.repeat(2), "transmission": np.exp(-14 * thickness), "err": 0.01}
    columns["thickness_atoms/b"] = thickness
    found = measured(deck(columns, EDGES, "self_shielding: corrected", observable="transmission"))
    assert found.thickness.tolist() == [0.01, 0.02, 0.01, 0.02]
    np.testing.assert_allclose(found.value, np.exp(-14 * found.thickness))
    np.testing.assert_allclose(found.uncertainty, 0.01 / 20**0.5)


def test_sparse_counts_of_resonances_give_an_unbiased_fit(deck):
    """Half of the channels are empty, and weights of 1/u² would be far off."""
    energies = np.arange(10_000.5, 30e3, 1)
    vague = {**flat(energies), "err_b": 1e4}
    truth = fitted(deck(vague, head=CAPTURE, observable="capture")).calculated
    rng = np.random.default_rng(3)
    structure = rng.exponential(size=(len(energies) // 50, 50))
    counts = rng.poisson(2 * truth * (structure / structure.mean(1, keepdims=True)).ravel())
    columns = {"E_eV": energies, "xs_b": counts / 2, "err_b": np.sqrt(counts) / 2}
    head = CAPTURE.replace("Gg0: 23 meV", "Gg0: {value: 30 meV, uncertainty: 15 meV}")
    edges = f"bins: {list(range(10_000, 30_001, 100))}"
    result = bmcfit.run(deck(columns, edges, head=head, observable="capture"))
    mean, std = result.posterior.mean[1], result.posterior.covariance[1, 1] ** 0.5
    assert abs(mean - 0.023) < 3 * std < 0.001
    assert abs(result.experiments["a"].chi2 - 200) < 3 * 400**0.5


def test_a_bin_scatters_as_the_energies_that_it_covers(deck):
    def scatter(columns, *keys):
        path = deck(columns, *keys, head=SCATTER.replace("30%", "0.0001%"))
        return fitted(path).scatter

    def of_bins(low, high):
        return scatter({"E_low_eV": low, "E_high_eV": high, "xs_b": 14.0, "err_b": 0.5})

    whole = scatter(flat(), EDGES)
    np.testing.assert_allclose(whole, of_bins([10e3, 12e3], [12e3, 14e3]), rtol=1e-4)
    ends = of_bins([10e3, 11.8e3], [10.2e3, 12e3])
    with_gap = scatter(flat(), EDGES, "exclude: [[10.2 keV, 11.8 keV]]")
    np.testing.assert_allclose(with_gap, [np.hypot(*ends) / 2, whole[1]], rtol=0.02)
    np.testing.assert_allclose(scatter(flat(), EDGES, "energy_width: 25 eV"), 2 * whole, rtol=0.1)


def test_points_that_are_no_adjacent_channels_are_pointed_out(deck):
    assert not measured(deck(flat(), EDGES, head=SCATTER)).notes
    sparse = flat(np.array([10e3, 11e3, 13e3]))
    assert "energy_width" in measured(deck(sparse, EDGES, head=SCATTER)).notes[0]
    assert not measured(deck(sparse, EDGES, "energy_width: 2%", head=SCATTER)).notes


def test_many_bins_fit_as_their_channels_do(deck):
    energies = np.arange(10_005.0, 50e3, 10)
    truth = fitted(deck({**flat(energies), "err_b": 1e4}, head=PINNED)).calculated
    columns = {**flat(energies), "xs_b": np.random.default_rng(4).normal(truth, 0.5)}
    keys = "correlated: 1%", "energy_scale: {value: 1, uncertainty: 0.1%}"
    channels = bmcfit.run(deck(columns, *keys)).posterior
    bins = bmcfit.run(
        deck(columns, *keys, "bins: {from: 10 keV, to: 50 keV, points: 200}")
    ).posterior
    assert abs(bins.mean[0] - channels.mean[0]) < 0.02 * channels.covariance[0, 0] ** 0.5
    np.testing.assert_allclose(bins.covariance, channels.covariance, rtol=0.01)


def test_the_same_channels_in_other_bins_are_the_same_data_twice(deck):
    path = deck({**flat(), "xs_b": np.linspace(14, 15, 40)}, EDGES)
    again = "  b: {observable: total, data: f.csv, bins: [11 keV, 13 keV]}\n"
    path.write_text(path.read_text() + again)
    with pytest.raises(InputError, match="the same data twice"):
        measured(path)


@pytest.mark.parametrize(
    ("columns", "edges", "message"),
    [
        (flat(), "bins: [1 keV, 2 keV]", "no point of .*f.csv is in these bins"),
        (flat(), "bins: [14 keV, 10 keV]", "ascending order"),
        ({**flat(), "err_b": 1.0 * (EVEN < 12e3)}, EDGES, "from 12000 to 14000 eV has a stat"),
    ],
)
def test_refusals(deck, columns, edges, message):
    with pytest.raises(InputError, match=message):
        measured(deck(columns, edges))


def test_raw_tantalum_channels_average_to_their_integral(tmp_path):
    path = Path(os.environ.get("BMCFIT_REFERENCE_DATA", "absent")) / "data/more-exfor/14836.x4"
    if not path.exists():
        pytest.skip("needs the EXFOR entry")
    keys = f"data: {{exfor: {path}, subentry: '14836004'}}, bins: [3 keV, 10 keV, 100 keV]"
    experiment = f"  a: {{observable: transmission, self_shielding: corrected, {keys}}}\n"
    (tmp_path / "d.yaml").write_text(HEAD.replace("U-238", "Ta-181") + experiment)
    found = measured(tmp_path / "d.yaml")
    raw = found.binning.channels
    for low, high, value in zip(found.energy_low, found.energy_high, found.value, strict=True):
        grid = np.linspace(low, high, 200_001)
        assert value == pytest.approx(np.interp(grid, raw.energy_low, raw.value).mean(), rel=3e-4)
