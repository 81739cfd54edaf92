"""Uncertainties that follow the measured values must not bias the fit.

The model is one constant cross section, for which each right answer has a closed form.
"""

import numpy as np
import pytest
from scipy import optimize

import bmcfit
from bmcfit.experiments.data import proportion
from bmcfit.formats.dataset import Role, Uncertainty

COUNT, TRUTH, SCATTER = 400, 10.0, 0.25
ENERGIES = np.linspace(10, 90, COUNT)
SCATTERED = TRUTH * (1 + SCATTER * np.random.default_rng(1).standard_normal(COUNT))


@pytest.fixture
def fit(tmp_path):
    table = tmp_path / "model.csv"
    table.write_text(
        "reaction,energy_low_keV,energy_high_keV,cross_section_b,level\ntotal,1,100,1,1"
    )

    def fit(columns, keys=None, parameters=None, model=None, **solver):
        rows = np.column_stack(np.broadcast_arrays(*columns.values())).tolist()
        data = {"columns": ["energy_keV", *columns], "rows": []}
        data["rows"] = [
            [energy, *row] for energy, row in zip(ENERGIES.tolist(), rows, strict=False)
        ]
        linear = {
            "type": "linear",
            "table": str(table),
            "sensitivities": "absolute",
            "reference": 1,
        }
        deck = {
            "model": model or linear,
            "parameters": {"level": {"value": 12, "uncertainty": 10000}} | (parameters or {}),
            "experiments": {"a": {"observable": "total", "data": data} | (keys or {})},
            "solver": {"method": "gls"} | solver,
        }
        return bmcfit.run(deck, write=False, allow_code=True, store=tmp_path / "runs")

    return fit


def level(result):
    return result.posterior.mean[0], result.posterior.std[0]


RELATIVE_MATRIX = {"kind": "statistical", "unit": "%2", "rows": (625 * np.eye(COUNT)).tolist()}


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"error_b": 1e-4}, {"extra_uncertainty": "25%"}),
        ({"error_b": 1e-4}, {"extra_uncertainty": {"relative": 0.25}}),
        ({}, {"uncertainty": "25%"}),
        ({}, {"uncertainty": "15%", "extra_uncertainty": "20%"}),
        ({"error_b": 1e-4}, {"uncertainty": ["error", "25%"]}),
        ({"error_%": 25}, {}),
        ({"error_b": 0.25 * np.abs(SCATTERED)}, {}),
        ({"err_t_%": 65}, {"uncertainty": {"total": "err_t", "minus": "60%"}, "correlated": []}),
        ({}, {"covariance": RELATIVE_MATRIX}),
    ],
)
def test_a_percentage_gives_the_plain_mean(fit, columns, keys):
    result = fit({"xs_b": SCATTERED} | columns, keys)
    mean = SCATTERED.mean()
    assert level(result) == pytest.approx((mean, SCATTER * mean / COUNT**0.5), rel=2e-4)
    np.testing.assert_allclose(result.experiments["a"].uncertainty, SCATTER * mean, rtol=2e-4)
    weights = SCATTERED**-2.0
    assert weights @ SCATTERED / weights.sum() < 0.9 * mean  # what measured values would give


@pytest.mark.parametrize("method", ["mc_margi", "bmc"])
@pytest.mark.parametrize("key", ["uncertainty", "extra_uncertainty"])
def test_every_solver_has_the_same_weights(fit, method, key):
    keys = {key: "25%", "background": {"value": 0, "uncertainty": 0.1}}
    mean, std = level(fit({"xs_b": SCATTERED, "error_b": 1e-4}, keys, method=method))
    expected = np.hypot(SCATTER * SCATTERED.mean() / COUNT**0.5, 0.1)
    assert (mean, std) == pytest.approx((SCATTERED.mean(), expected), abs=0.04 * expected)


def test_an_emulated_model_is_reweighted_too(fit, tmp_path):
    code = tmp_path / "flat.py"
    code.write_text(
        "def total(values, energies):\n    return {'total': values['level'] + 0 * energies}"
    )
    model = {"type": "python", "function": f"{code}:total", "parameters": ["level"]}
    few = SCATTERED[:60]
    result = fit({"xs_b": few, "error_b": 1e-4}, {"extra_uncertainty": "25%"}, model=model)
    assert level(result) == pytest.approx((few.mean(), SCATTER * few.mean() / 60**0.5), rel=1e-3)


def test_a_free_fraction_is_of_the_calculated_value(fit):
    fraction = {"fraction": {"distribution": "uniform", "min": 0, "max": 1}}
    keys = {"extra_uncertainty": {"relative": "fraction"}}
    result = fit({"xs_b": SCATTERED, "error_b": 1e-4}, keys, fraction, method="bmc")
    expected = SCATTERED.mean(), SCATTERED.std() / SCATTERED.mean()
    # The posterior mean of a width lies 1.75/N above its likeliest value.
    pulls = (result.posterior.mean - expected) / result.posterior.std
    assert pulls == pytest.approx([0, 1.75 * (2 / COUNT) ** 0.5], abs=0.04)


def test_counts_give_their_plain_mean(fit):
    counts = np.random.default_rng(2).poisson(20, COUNT).astype(float)
    for column in ({"error_b": counts**0.5}, {"error_%": 100 / counts**0.5}):
        expected = counts.mean(), (counts.mean() / COUNT) ** 0.5
        assert level(fit({"xs_b": counts} | column)) == pytest.approx(expected, rel=2e-4)


def test_an_absolute_uncertainty_in_percent_stays_absolute(fit):
    result = fit({"xs_b": SCATTERED, "error_%": 250 / np.abs(SCATTERED)})
    assert level(result) == pytest.approx((SCATTERED.mean(), 2.5 / COUNT**0.5), rel=1e-6)
    assert not any("scaled" in warning for warning in result.warnings)


@pytest.mark.parametrize(("fraction", "is_scaled"), [(0.007, False), (0.011, True)])
def test_stated_percentages_stand_unless_they_bias_by_a_third(fit, fraction, is_scaled):
    measured = TRUTH + (SCATTERED - TRUTH) * fraction / SCATTER
    weights = (fraction * measured) ** -2.0
    stated = weights @ measured / weights.sum()
    assert (abs(stated - measured.mean()) * weights.sum() ** 0.5 > 1 / 3) == is_scaled
    result = fit({"xs_b": measured}, {"uncertainty": f"{100 * fraction}%"})
    assert level(result)[0] == pytest.approx(measured.mean() if is_scaled else stated, rel=1e-7)
    assert any("scaled" in warning for warning in result.warnings) == is_scaled


def test_unequal_uncertainties_meet_their_estimating_equation(fit):
    absolute = np.linspace(0.5, 4, COUNT)

    def score(mean):
        return ((SCATTERED - mean) / (absolute**2 + (0.2 * mean) ** 2)).sum()

    result = fit({"xs_b": SCATTERED, "error_b": absolute}, {"extra_uncertainty": "20%"})
    assert level(result)[0] == pytest.approx(optimize.brentq(score, 5, 15), rel=1e-5)


NEAR_ZERO = np.array([0.021, 0.035, 0.0004, 0.018, -0.006, 0.0, 0.027, 0.04])


@pytest.mark.parametrize("treatment", ["marginalize", "fit"])
@pytest.mark.parametrize("points", [slice(None), slice(2, 3), slice(1, 3)])
@pytest.mark.parametrize("form", ["column", "matrix", "figure"])
def test_a_background_adds_however_small_the_values(fit, form, points, treatment):
    measured = NEAR_ZERO[points]
    rows = np.full((len(measured),) * 2, 1e-4).tolist()
    keys = {
        "column": {"correlated": ["common"]},
        "matrix": {"covariance": {"kind": "systematic", "rows": rows}},
        "figure": {"correlated": ["10 mb"]},
    }
    columns = {"xs_b": measured, "stat_b": 0.02, "common_b": 0.01}
    expected = measured.mean(), np.hypot(0.02 / len(measured) ** 0.5, 0.01)
    assert level(fit(columns, keys[form], nuisance=treatment)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_a_normalisation_multiplies_however_noisy_the_values(fit, share, signed):
    """Added, or with the sign of a negative value, it would bring Peelle's puzzle back."""
    measured = SCATTERED - 6
    assert (measured < 0).any()
    common = share * (measured if signed else np.abs(measured))
    columns = {"xs_b": measured, "stat_b": 2.5, "common_b": common}
    found = level(fit(columns, {"correlated": ["common"]}, nuisance="fit"))
    mean = measured.mean()
    assert found == pytest.approx((mean, np.hypot(2.5 / COUNT**0.5, share * mean)), rel=1e-4)


@pytest.mark.parametrize("power", [0, 1, 2])
@pytest.mark.parametrize("percent", [False, True])
def test_the_law_of_a_rounded_column_is_found_under_smooth_trends(power, percent):
    """Rounding passes for a small mixture as often as the prior odds allow, and for no more."""
    generator, trials, shares = np.random.default_rng(power), 40, []
    for count in generator.integers(30, 300, trials):
        x = np.linspace(0, 1, count)
        value = 100 * np.exp(-2 * x + 0.2 * generator.standard_normal(count))
        exact = 0.1 * (1 + x**2) * value ** (power / 2)
        rounded = np.array([float(f"{each:.3g}") for each in exact])
        law = proportion.variance_law([Uncertainty("u", Role.PLAIN, rounded, "", percent)], value)
        terms = (np.eye(3)[0] if law is None else law) * value[:, None] ** np.arange(3)
        shares.append((terms[:, power] / terms.sum(axis=1)).min())
    expected = trials / proportion.ODDS
    assert np.count_nonzero(np.array(shares) != 1) <= expected + 3 * expected**0.5
    assert min(shares) > 0.98


def test_a_background_on_a_transmission_holds_none_of_the_noise():
    """y = (S − B)/(O − B) has ∂y/∂B ∝ y − y₀, which changes sign among the noisy values."""
    x = np.linspace(0, 1, 600)
    true, slope, zero = 0.5 + 0.2 * x, -0.2 + 0.15 * x, 0.55 + 0.2 * x
    value = true + 0.05 * np.random.default_rng(0).standard_normal(len(x))
    shifts = (slope * (value - zero))[:, None]
    (found,) = proportion.components(["a"], shifts, value, np.full(len(x), 0.05))
    np.testing.assert_allclose(found.shift(value), shifts[:, 0], atol=1e-12)
    assert np.abs(shifts[:, 0] - slope * (true - zero)).max() > 0.02
    np.testing.assert_allclose(found.shift(true), slope * (true - zero), atol=5e-4)


NOISE = np.random.default_rng(3).standard_normal(COUNT)
NOISY = 1 + 0.1 * (NOISE - NOISE.mean())
"""Values about a mean of exactly 1, with an absolute uncertainty of 0.1."""
STATISTICAL = 0.1 / COUNT**0.5
NEAR_ONE = {"level": {"value": 1.5, "uncertainty": 5}}


@pytest.mark.parametrize(
    ("column", "size"), [(np.hypot(0.07 * NOISY, 0.05), 0.086), (0.07 * NOISY + 0.05, 0.12)]
)
def test_a_column_may_be_a_normalisation_and_a_background(fit, column, size):
    columns = {"xs_b": NOISY, "stat_b": 0.1, "common_b": column}
    mean, std = level(fit(columns, {"correlated": ["common"]}, NEAR_ONE, nuisance="fit"))
    # The curvature u'' = 0.019 of a sum in quadrature leaves θ an error of u'' σ √(10 N)/2 = 0.06.
    assert mean == pytest.approx(1, abs=3 * 0.06 * size)
    assert std == pytest.approx(np.hypot(size, STATISTICAL), abs=3 * 0.06 * size * 0.07 + 1e-4)


@pytest.mark.parametrize("kind", ["total", "statistical"])
@pytest.mark.parametrize(("share", "background"), [(0.03, 0), (0.07, 0.05)])
def test_a_matrix_does_not_bring_back_peelles_puzzle(fit, tmp_path, kind, share, background):
    matrix = share**2 * np.outer(NOISY, NOISY) + background**2 + 0.01 * np.eye(COUNT)
    weights = np.linalg.solve(matrix, np.ones(COUNT))
    assert weights @ NOISY / weights.sum() < 0.8  # what the matrix gives as it stands
    np.savetxt(tmp_path / "matrix.txt", matrix, "%.9g")
    keys = {"covariance": {"kind": kind, "unit": "b2", "file": str(tmp_path / "matrix.txt")}}
    found = level(fit({"xs_b": NOISY, "stat_b": 0.1}, keys, NEAR_ONE, nuisance="fit"))
    expected = np.linalg.norm([share, background, STATISTICAL])
    assert found == pytest.approx((1, expected), abs=0.1 * expected)


@pytest.mark.parametrize("background", [5, 20])
def test_counts_over_a_background_give_their_plain_mean(fit, background):
    gross = np.random.default_rng(4).poisson(10 + background, COUNT).astype(float)
    expected = gross.mean() - background, (gross.mean() / COUNT) ** 0.5
    found = level(fit({"xs_b": gross - background, "error_b": gross**0.5}))
    assert found == pytest.approx(expected, abs=0.05 * expected[1])


def test_a_percentage_that_varies_from_point_to_point_is_still_one(fit):
    fractions = SCATTER * np.exp(0.15 * np.random.default_rng(5).standard_normal(COUNT))
    mean, std = level(fit({"xs_b": SCATTERED, "error_b": fractions * np.abs(SCATTERED)}))
    assert mean == pytest.approx(np.average(SCATTERED, weights=fractions**-2), abs=0.3 * std)


def test_a_few_points_show_a_percentage_too(fit):
    few = np.array([5.0, 12.0, 9.0, 15.0, 7.0, 13.0, 9.0])
    assert level(fit({"xs_b": few, "error_b": 0.3 * few}))[0] == pytest.approx(10, rel=1e-4)


def test_a_lognormal_does_not_favour_high_points_with_an_absolute_uncertainty(fit):
    measured = TRUTH * np.exp(0.15 * (NOISE - NOISE.mean()))
    keys = {"likelihood": "lognormal"}
    mean, std = level(fit({"xs_b": measured, "error_b": 1.5}, keys, method="bmc"))
    assert np.exp(np.average(np.log(measured), weights=measured**2)) > TRUTH + 5 * std
    assert mean == pytest.approx(TRUTH, abs=0.1 * std)


def test_a_factor_that_cancels_the_model_is_a_fault(fit, monkeypatch):
    """Only a vast prior lets the level grow until the column's trace of noise fits the data."""
    columns = {"xs_b": NOISY, "stat_b": 0.1, "common_b": 0.07 * NOISY + 0.05}
    exact = fit(columns, {"correlated": ["common"]}, nuisance="fit")
    assert level(exact) == pytest.approx((1, np.hypot(0.12, STATISTICAL)), rel=1e-4)
    monkeypatch.setattr(proportion, "_WINDOW", COUNT)  # no local regression, which leaves no trace
    with pytest.warns(UserWarning, match="multiplies the model by .* narrow the widest priors"):
        assert not fit(columns, {"correlated": ["common"]}, nuisance="fit").converged
