"""Predictions and the uncertainty budget, against closed forms for a linear model."""

from types import SimpleNamespace

import numpy as np
import pytest
from analytic_model import AnalyticModel, cross_section, design_of, integral, table

from bmcfit.experiments.assemble import assemble
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import solve
from bmcfit.results.budget import budget
from bmcfit.results.predictions import predict

ENERGIES = {"low": np.geomspace(5e3, 3e4, 8), "high": np.geomspace(5e4, 2e5, 9)}
UNCERTAINTY = {"low": 0.5, "high": 0.3}
STD = np.array([0.2, 0.1, 0.2, 0.1])
"""Of a, b and the two backgrounds."""
BOUNDS = [1e4, 4e4, 9e4, 2e5]
AT = np.geomspace(1e4, 2e5, 25)
REACTIONS = ("total", "capture")


def linear(nuclide, reaction, energy, a, b):
    return sum(
        v * cross_section(nuclide, reaction, energy, *at)
        for v, at in [(a, (1, 0.2)), (b, (0.2, 1))]
    )


def slopes(reaction, energy):
    return np.stack([linear("heavy", reaction, energy, *unit) for unit in np.eye(2)], axis=-1)


def group_slopes(weight, points=()):
    def row(reaction, low, high):
        parts = (lambda e, k=k: slopes(reaction, e)[k] * weight(e) for k in range(2))
        sums = [integral(part, low, high, points) for part in parts]
        return np.array(sums) / integral(weight, low, high, points)

    return np.array([row(r, *BOUNDS[g : g + 2]) for r in REACTIONS for g in range(3)])


def run(method, treatment, weight="1/E"):
    """a is fitted, and the model's b is a nuisance parameter. The data agree with the priors."""
    experiments = {
        name: {
            "observable": "total",
            "data": table(
                energies, None, linear("heavy", "total", energies, 1, 1), UNCERTAINTY[name]
            ),
            "background": {"value": 0, "uncertainty": std},
        }
        for (name, energies), std in zip(ENERGIES.items(), STD[2:], strict=True)
    }
    design = design_of(
        experiments,
        AnalyticModel(formula=linear),
        parameters={"a": {"value": 1, "uncertainty": STD[0]}},
        nuisance={"b": {"value": 1, "uncertainty": STD[1]}},
        predict={"energies": AT, "groups": BOUNDS, "weight": weight, "reactions": REACTIONS},
    )
    assembly = assemble(design)
    posterior = solve(assembly.problem, Settings(method=method, nuisance=treatment)).posterior
    predictions = predict(design, posterior, design.model)
    return predictions, budget(assembly, posterior, treatment, predictions, None)


def error_sources(treatment):
    """The error of (a, b) as a linear function of independent unit normals.

    These are the priors' errors (4), and then the noise of each experiment (8 and 9).
    """
    blocks = [
        np.column_stack([slopes("total", energies), np.tile(unit, (len(energies), 1))])
        / UNCERTAINTY[name]
        for (name, energies), unit in zip(ENERGIES.items(), np.eye(2), strict=True)
    ]
    stacked = np.vstack([np.diag(1 / STD), *blocks])
    if treatment == "fit":
        return np.linalg.pinv(stacked)[:2]
    errors = np.zeros((4, len(stacked)))
    errors[1:, 1:4] = np.diag(STD[1:]) * (treatment == "marginalize")
    rows = [0, *range(4, len(stacked))]
    gain = np.linalg.pinv(stacked[rows, :1])
    errors[:1] = gain @ (np.eye(len(stacked))[rows] - stacked[rows, 1:] @ errors[1:])
    return errors[:2]


def assert_moments(moments, rows, errors, tolerance):
    covariance = rows @ errors @ errors.T @ rows.T
    std = np.sqrt(np.diag(covariance))
    assert (np.abs(moments.mean - rows.sum(axis=1)) < tolerance * std).all()
    assert (np.abs(moments.covariance - covariance) < 2 * tolerance * np.outer(std, std)).all()


@pytest.mark.parametrize("treatment", ["marginalize", "fit", "fix"])
@pytest.mark.parametrize(
    ("method", "tolerance"), [("gls", 1e-3), ("mc_margi", 0.035), ("bmc", 0.035)]
)
def test_predictions_and_budget_are_those_of_the_closed_form(method, tolerance, treatment):
    predictions, shares = run(method, treatment)
    errors, groups = error_sources(treatment), group_slopes(lambda energy: 1 / energy)
    assert_moments(predictions.multigroup, groups, errors, tolerance)
    points = [slopes(reaction, AT) for reaction in REACTIONS]
    assert tuple(predictions.cross_sections) == REACTIONS
    sections = predictions.cross_sections.values()
    joint = SimpleNamespace(
        mean=np.concatenate([each.mean for each in sections]),
        covariance=predictions.cross_sections_covariance,
    )
    assert_moments(joint, np.vstack(points), errors, tolerance)
    for found, rows in zip(sections, points, strict=True):
        assert_moments(found, rows, errors, tolerance)
    assert (predictions.interpolation_error > 0) == (method != "gls")
    assert predictions.interpolation_error < 1e-3

    squares = (np.vstack([[1, 0], groups]) @ errors) ** 2
    expected = np.add.reduceat(squares, [0, 1, 2, 3, 4, 12], axis=1) / squares.sum(1, keepdims=True)
    found = np.column_stack([shares.prior, shares.nuisance, shares.experiments])
    np.testing.assert_allclose(found, expected, atol=tolerance)
    np.testing.assert_allclose(shares.remainder, 0, atol=tolerance)
    assert shares.quantities[:2] == ("a", "total 10-40 keV")


def test_an_experiments_weight_is_its_share_of_the_information():
    information = [
        ((slopes("total", ENERGIES[k])[:, 0] / u) ** 2).sum() for k, u in UNCERTAINTY.items()
    ]
    expected = np.array(information) / (sum(information) + STD[0] ** -2)
    np.testing.assert_allclose(run("gls", "marginalize")[1].weight, expected, rtol=1e-4)


NODES = [5e3, 3e4, 7e4, 3e5]


@pytest.mark.parametrize(
    ("weight", "function"),
    [
        ("flat", lambda e: 1.0),
        ({"energies": NODES, "values": [1, 5, 0, 2]}, lambda e: np.interp(e, NODES, [1, 5, 0, 2])),
        (
            {"energies": NODES, "values": [1, 5, 3, 2], "interpolation": "log"},
            lambda e: np.exp(np.interp(np.log(e), np.log(NODES), np.log([1, 5, 3, 2]))),
        ),
        (
            {"bounds": NODES, "values": [1, 5, 2], "per": "lethargy"},
            lambda e: [1, 5, 2][np.searchsorted(NODES, e) - 1] / e,
        ),
    ],
)
def test_groups_take_any_weight(weight, function):
    moments = run("gls", "fit", weight)[0].multigroup
    assert_moments(moments, group_slopes(function, NODES), error_sources("fit"), 1e-3)
