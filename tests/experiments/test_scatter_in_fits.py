"""The resonance scatter in a fit, against the model's covariance of bins written out."""

import numpy as np
import pytest
import yaml
from discrepant import run
from urr_decks import stage_of, urr

from bmcfit.errors import SolverError
from bmcfit.experiments import reweighting
from bmcfit.experiments.discrepancy import scatter as module
from bmcfit.models.base import Bins, Reaction

MODEL = "target: U-238\nmax_l: 1\nlevels: []\nresonance_scatter: true"
TRUE = {"S0": 1e-4, "S1": 1.8e-4, "Rinf0": -0.1, "Gg0": 0.023, "D0": 20.0}
FREE = {"S0": 1e-6, "S1": 2e-6, "Gg0": 2e-4}
"""Standard deviations over which the model is linear."""
TOTAL, CAPTURE = Reaction("U-238", "total"), Reaction("U-238", "capture")


def averages(reaction, edges):
    """The bins' cross sections at TRUE, and their slopes by FREE."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    energies = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    stage, point = stage_of(urr(MODEL), [reaction.name], energies.ravel(), TRUE, FREE)
    values, slopes = stage.linearise(point)
    shape = (-1, *energies.shape)
    return (values.reshape(shape) @ weights / 2)[0], (slopes.reshape(shape) @ weights / 2).T


def covariance_of(*bins):
    model = urr(MODEL).scatter([TOTAL, CAPTURE], TRUE)
    return model.covariance([Bins(reaction, edges[:-1], edges[1:]) for reaction, edges in bins])


def deck_of(experiments, **sections):

    priors = {name: {"value": TRUE[name], "uncertainty": std} for name, std in FREE.items()}
    model = yaml.safe_load(MODEL) | {"type": "urr"}
    return {"model": model, "parameters": TRUE | priors, "experiments": experiments, **sections}


def table(edges, values, share, unit="_b"):
    columns = ["energy_low_eV", "energy_high_eV", f"value{unit}", f"uncertainty{unit}"]
    rows = np.column_stack(
        [edges[:-1], edges[1:], values, share * np.abs(values).mean() + 0 * values]
    )
    return {"columns": columns, "rows": rows.tolist()}


def made_up(bins, share=0.003):
    """Experiments that see the same scatter, their whole covariance, residuals and slopes."""
    values, slopes = zip(*(averages(*each) for each in bins), strict=True)
    noise = np.concatenate([np.full(len(each), share * each.mean()) for each in values])
    covariance = covariance_of(*bins) + np.diag(noise**2)
    residuals = np.linalg.cholesky(covariance) @ np.random.default_rng(0).normal(size=len(noise))
    parts, experiments = np.split(residuals, np.cumsum([len(each) for each in values])), {}
    for index, ((reaction, edges), exact, error) in enumerate(
        zip(bins, values, parts, strict=False)
    ):
        data = table(edges, exact + error, 0)
        data["rows"] = [[*row[:3], share * exact.mean()] for row in data["rows"]]
        experiments[f"set{index}"] = {"observable": reaction.name, "data": data}
    return experiments, covariance, residuals, np.vstack(slopes) * [*FREE.values()]


def exact_answer(covariance, residuals, slopes):
    """In units of the priors' standard deviations, and the χ²."""
    whole = covariance + slopes @ slopes.T
    gain = np.linalg.solve(whole, slopes).T
    std = np.sqrt(1 - np.diag(gain @ slopes))
    return gain @ residuals, std, residuals @ np.linalg.solve(whole, residuals)


def found_answer(result):
    scale = np.array([*FREE.values()])
    return (result.posterior.mean - result.prior.mean) / scale, result.posterior.std / scale


def overlapping(count):
    return [
        (CAPTURE, np.linspace(1e4, 3.5e4, count + 1)),
        (CAPTURE, np.geomspace(1.2e4, 3.3e4, count // 2 + 1)),
        (TOTAL, np.linspace(1.5e4, 3.5e4, count // 3 + 1)),
    ]


@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_one_covariance_spans_the_experiments_and_the_reactions(method):
    experiments, covariance, *linear = made_up(overlapping(30))
    result, (mean, std, chi2) = run(deck_of(experiments), method), exact_answer(covariance, *linear)
    # The scatter is that of the best fit, which lies up to 1% from the truth.
    assert found_answer(result) == (pytest.approx(mean, abs=0.03), pytest.approx(std, rel=0.02))
    assert result.misfit.chi2 == pytest.approx(chi2, rel=0.03)
    scatter = np.concatenate([each.scatter for each in result.experiments.values()])
    assert scatter == pytest.approx(np.sqrt(np.diag(covariance_of(*overlapping(30)))), rel=0.015)
    assert np.abs(result.budget.remainder).max() < 0.02
    assert result.budget.scatter.min() > result.budget.experiments.max()


def test_runs_of_many_points_stand_for_them(monkeypatch):
    experiments, covariance, *linear = made_up(overlapping(300), share=0.02)
    mean, std, chi2 = exact_answer(covariance, *linear)
    monkeypatch.setattr(module, "EXACT_BINS", 120)
    result = run(deck_of(experiments))
    assert found_answer(result) == (pytest.approx(mean, abs=0.15), pytest.approx(std, rel=0.03))
    assert result.converged
    assert result.misfit.chi2 == pytest.approx(chi2, abs=3 * np.sqrt(2 * 550))


def test_a_ratio_and_a_transmission_scatter_to_first_order():
    edges = np.linspace(1e4, 2e4, 6)
    (capture, _), (total, _) = averages(CAPTURE, edges), averages(TOTAL, edges)
    ratio = {"observable": "ratio", "numerator": "capture", "denominator": "total"}
    thin = {
        "observable": "transmission",
        "thickness": "0.01 atoms/b",
        "self_shielding": "corrected",
    }
    experiments = {
        "ratio": ratio | {"data": table(edges, capture / total, 0.01, "")},
        "thin": thin | {"data": table(edges, np.exp(-0.01 * total), 0.01, "")},
    }
    found = run(deck_of(experiments)).experiments
    bins = covariance_of((CAPTURE, edges), (TOTAL, edges))
    slopes = np.hstack([np.diag(1 / total), np.diag(-capture / total**2)])
    assert found["ratio"].scatter == pytest.approx(
        np.diag(slopes @ bins @ slopes.T) ** 0.5, rel=0.003
    )
    expected = 0.01 * np.exp(-0.01 * total) * np.diag(bins)[5:] ** 0.5
    assert found["thin"].scatter == pytest.approx(expected, rel=0.003)


def test_averages_over_a_spectrum_and_groups_scatter_by_their_weights():
    edges = np.geomspace(5e3, 3.5e4, 301)
    weights = np.log(edges[1:] / edges[:-1]) / np.log(7)
    expected = np.sqrt(weights @ covariance_of((CAPTURE, edges)) @ weights)
    average = {
        "observable": "spectrum",
        "reaction": "capture",
        "model_range": [5e3, 3.5e4],
        "spectrum": {"energies": [5e3, 3.5e4], "values": [7, 1], "interpolation": "log"},
        "data": {
            "columns": ["value_b", "uncertainty_b"],
            "rows": [[float(averages(CAPTURE, edges)[0] @ weights), 0.1]],
        },
    }
    predict = {"reactions": ["total", "capture"], "groups": [5e3, 3.5e4]}
    result = run(deck_of({"average": average}, predict=predict))
    assert result.experiments["average"].scatter == pytest.approx([expected], rel=0.03)
    both = np.kron(np.eye(2), weights)
    groups = both @ covariance_of((TOTAL, edges), (CAPTURE, edges)) @ both.T
    assert result.multigroup.scatter_covariance == pytest.approx(groups, rel=0.02)


@pytest.mark.parametrize("layout", ["one sparse grid", "two bands", "oversampled"])
def test_cells_allow_for_points_that_share_their_scatter(monkeypatch, layout):
    """Against the same deck with every point's covariance kept."""
    middles, width, sets = {
        "one sparse grid": (np.geomspace(1e4, 3e4, 70), 20.0, 4),
        "two bands": (
            np.r_[np.linspace(1.2e4, 1.25e4, 140), np.linspace(2.4e4, 2.5e4, 140)],
            500.0,
            1,
        ),
        "oversampled": (np.linspace(1e4, 3e4, 140), 1000.0, 2),
    }[layout]
    stage, point = stage_of(urr(MODEL), ["capture"], middles, TRUE, FREE)
    experiments = {}
    for index in range(sets):
        values = stage(point)[:, 0] * (1 + 1e-4 * index)
        rows = np.column_stack([middles, values, 0.02 * values]).tolist()
        data = {"columns": ["energy_eV", "value_b", "uncertainty_b"], "rows": rows}
        experiments[f"set{index}"] = {"observable": "capture", "data": data, "energy_width": width}
    deck = deck_of(experiments, predict={"reactions": ["capture"], "energies": [1.2e4, 2.5e4]})
    deck["parameters"] |= {n: {"value": TRUE[n], "uncertainty": "20%"} for n in ("S1", "Gg0")}
    exact = run(deck)
    monkeypatch.setattr(module, "EXACT_BINS", 200)
    merged = run(deck)
    found, expected = (each.cross_sections["capture"].std for each in (merged, exact))
    assert found == pytest.approx(expected, rel=0.1)
    assert np.isfinite(exact.diagnostics["log_evidence"])
    assert np.isnan(merged.diagnostics["log_evidence"])


def test_a_fit_that_does_not_settle_names_the_scatter(monkeypatch):
    monkeypatch.setattr(reweighting, "MAX_ITERATIONS", 1)
    with pytest.raises(SolverError, match="does not settle, since the resonance scatter"):
        run(deck_of(made_up(overlapping(6))[0]))
