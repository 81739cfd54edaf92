"""The scatter of thick samples' bin averages, against ladders of resonances."""

import numpy as np
import pytest
from ladders import broadened_ladders, covariance_with_error, running_averages
from reference_cases import physics_reference
from shielded_nuclides import shielded_nuclide
from urr_decks import FISSILE, FISSILE_VALUES, urr

from bmcfit.models.base import Bins, Reaction, Shielded


def covariance(model, values, wanted, edges):
    """Each of `wanted` is the fields of a Reaction or a Shielded, after the nuclide."""
    nuclide, edges = model.nuclides[0], np.array(edges, float)
    reactions = [(Shielded if len(each) > 1 else Reaction)(nuclide, *each) for each in wanted]
    scatter = model.scatter([Reaction(nuclide, each[0]) for each in wanted], values)
    return scatter.covariance([Bins(each, edges[:-1], edges[1:]) for each in reactions])


def std_and_correlation(matrix):
    std = np.sqrt(matrix.diagonal())
    return std, matrix / np.outer(std, std)


@pytest.mark.parametrize("nuclide", ["U-238", "Au-197"])
def test_transmissions_meet_the_reference_ladders(nuclide):
    for case in physics_reference("self-shielding", nuclide)["scatter"]:
        wanted = [("total", case["thickness"], 300), ("total",), ("capture",)]
        edges = case["energy"] + case["bin_width"] * np.array([-0.5, 0.5])
        std, correlation = std_and_correlation(
            covariance(*shielded_nuclide(nuclide), wanted, edges)
        )
        assert case["thickness"] * std[0] == pytest.approx(
            case["relative_sd_transmission"][0], 0.06
        )
        expected = [case[f"corr_transmission_{name}"][0] for name in ("total", "capture")]
        np.testing.assert_allclose(-correlation[0, 1:], expected, atol=0.06)


def test_a_thin_sample_scatters_as_the_cross_sections_do():
    names, edges = ["total", "capture", "fission"], [3e3, 4e3, 7e3, 2e4]
    thin = covariance(urr(FISSILE), FISSILE_VALUES, [(name,) for name in names], edges)
    wanted = [(name, 1e-5, 300) for name in names]
    found = covariance(urr(FISSILE), FISSILE_VALUES, wanted, edges)
    std = np.sqrt(thin.diagonal())
    # The two count the number of levels with slightly different mean areas.
    assert np.abs((found - thin) / np.outer(std, std)).max() < 0.01


def test_samples_of_every_kind_share_one_definite_covariance():
    samples = [(n, temperature) for n in (0.003, 0.1, 2.0) for temperature in (0, 77, 1000)]
    wanted = [("total",), ("capture",), ("elastic",), *(("total", *each) for each in samples)]
    wanted += [("fission", 0.01, 300), ("total", 0.05, 300, "capture")]
    matrix = covariance(urr(FISSILE), FISSILE_VALUES, wanted, [2e3, 2.01e3, 7e3, 9e3, 7e4])
    assert np.linalg.eigvalsh(std_and_correlation(matrix)[1]).min() > -1e-9


@pytest.mark.parametrize(
    ("nuclide", "energy", "width", "name"),
    [("Ta-181", 3000, 200, "capture"), ("U-235", 2500, 40, "fission")],
)
def test_self_indication_and_yields_meet_ladders(nuclide, energy, width, name):
    (model, values), n = shielded_nuclide(nuclide), 0.05
    # Higher waves only slow the ladders.
    model = type(model)([model.nucleus(nuclide)._replace(max_l=0)])
    ladders = broadened_ladders(model, values, energy, ["total", name], 12 * width, 40, seed=2)
    total, counted = ladders.transpose(1, 0, 2)
    passed = np.exp(-n * total)
    relative = [each / each.mean() for each in (passed, counted * passed, counted)]
    changes = [-relative[0] / n, (relative[2] - relative[1]) / n, relative[1] * counted.mean()]
    averages = running_averages(np.stack([*changes, counted], axis=1), width)
    expected, error = covariance_with_error(averages, averages)

    wanted = [("total", n, 300), ("total", n, 300, name), (name, n, 300), (name,)]
    found = covariance(model, values, wanted, energy + width * np.array([-0.5, 0.5]))
    std = np.sqrt(expected.diagonal())
    # The thin scatter holds to 6% in a standard deviation, and so to 12% here.
    assert (np.abs(found - expected) < 0.12 * np.outer(std, std) + 3 * error).all()
