"""Sizes that are learned, against the exact integral for the mean of a few sets."""

import numpy as np
import pytest
from scipy import stats

from bmcfit.inference.discrepancy.agreement import agreement
from bmcfit.inference.discrepancy.cavity import RandomEffect
from bmcfit.inference.discrepancy.evidence import log_evidence_gain
from bmcfit.inference.discrepancy.linear import ExperimentRows, LinearData
from bmcfit.inference.discrepancy.sizes import first_sizes, learn

PRIOR_STD = 0.1
MEANS, TYPICAL = np.linspace(-0.3, 0.3, 1201), np.geomspace(0.001, 0.1, 60)
SIZES = np.geomspace(1e-4, 1, 240)


def learned(values, uncertainty):
    """Each set is one value, of the common mean plus its own unstated normalisation."""
    count, one = len(values), np.ones(1)
    blocks = [
        ExperimentRows(
            np.array([[PRIOR_STD, 1, y]]),
            np.array([0, 1 + e, 1 + count]),
            one * uncertainty**2,
            one,
        )
        for e, y in enumerate(values)
    ]
    data = LinearData(tuple(blocks), 1 + count, np.eye(1), np.zeros(1), one)
    effects = [RandomEffect("level", np.array([1 + e]), e, None) for e in range(count)]
    return data, learn(data, first_sizes(effects))


def size_prior():
    """P(τ | s), (TYPICAL, SIZES), as the manual gives it."""

    def part(scale, dof):
        squares = dof * (scale[:, None] / SIZES) ** 2
        density = stats.chi2.pdf(squares, dof) * squares
        return density / density.sum(1, keepdims=True)

    return 0.95 * part(TYPICAL, 12) + 0.05 * part(np.hypot(2 * TYPICAL, 0.06), 1)


def joint(values, uncertainty):
    """p(y, mean, s) on the grids, (MEANS, TYPICAL)."""
    density = stats.norm.pdf(MEANS, 0, PRIOR_STD)[:, None] * (MEANS[1] - MEANS[0])
    density = density * TYPICAL**0.25 / np.sum(TYPICAL**0.25)
    for y in values:
        density = density * (
            stats.norm.pdf(y, MEANS[:, None], np.hypot(uncertainty, SIZES)) @ size_prior().T
        )
    return density


def made_up(count, hidden, outlier):
    values = np.random.default_rng(count).normal(size=count) * np.hypot(0.01, hidden)
    return values + outlier * (np.arange(count) == 0)


@pytest.mark.parametrize("count", [2, 3, 8, 20])
@pytest.mark.parametrize(("hidden", "outlier"), [(0, 0), (0.02, 0), (0, 0.1)])
def test_the_answer_and_the_evidence_are_those_of_the_integral(count, hidden, outlier):
    values = made_up(count, hidden, outlier)
    data, sizes = learned(values, 0.01)
    fit, density = sizes.fit(data), joint(values, 0.01).sum(1)
    mean = density @ MEANS / density.sum()
    std = np.sqrt(density @ (MEANS - mean) ** 2 / density.sum())
    assert PRIOR_STD * fit.mean[0] == pytest.approx(mean, abs=0.2 * std)
    assert PRIOR_STD * fit.covariance[0, 0] ** 0.5 == pytest.approx(std, rel=0.1)
    gain, error = log_evidence_gain(data, sizes)
    assert fit.log_evidence + gain == pytest.approx(np.log(density.sum()), abs=4 * error + 0.02)
    assert error < 0.2


@pytest.mark.parametrize("count", [4, 8])
def test_a_set_is_judged_by_the_sizes_of_the_others(count):
    values = made_up(count, 0, 0.1)
    data, sizes = learned(values, 0.01)
    found = agreement(sizes.fit(data), sizes, [np.array([1 + e]) for e in range(count)])
    rest = joint(values[1:], 0.01)
    rest /= rest.sum()
    centre, weights = rest.sum(1) @ MEANS, rest @ size_prior()
    spread, gap = np.hypot(0.01, SIZES), values[0] - centre
    beyond = sum(stats.norm.sf(gap, sign * (MEANS[:, None] - centre), spread) for sign in (1, -1))
    assert found.offset[0] == pytest.approx(gap, abs=0.002)
    assert found.level_p_value[0] == pytest.approx((weights * beyond).sum(), rel=0.25)
    assert found.level[0] > 3


def test_the_scatter_of_many_points_is_their_own():
    random, points = np.random.default_rng(0), 20_000
    values = random.normal(size=points) * np.hypot(0.01, 0.02)
    columns, ones = np.column_stack([np.full(points, PRIOR_STD), values]), np.ones(points)
    block = ExperimentRows(columns, np.arange(2), 1e-4 * ones, ones)
    data = LinearData((block,), 1, np.eye(1), np.zeros(1), np.ones(1))
    sizes = learn(data, first_sizes([RandomEffect("scatter", None, 0, None)]))
    assert sizes.values[0] == pytest.approx(np.sqrt(values.var() - 1e-4), rel=0.003)


def test_two_pools_take_a_common_typical_size_with_even_odds():
    """Each has its own mean, so that given their typical sizes they are independent."""
    first, second, one = made_up(6, 0.02, 0), made_up(3, 0, 0), np.ones(1)
    values, count = np.append(first, second), 9
    blocks = [
        ExperimentRows(
            np.array([[PRIOR_STD, 1, y]]), np.array([e >= 6, 2 + e, 2 + count]), one * 1e-4, one
        )
        for e, y in enumerate(values)
    ]
    data = LinearData(tuple(blocks), 2 + count, np.eye(2), np.zeros(2), np.ones(2))
    effects = [
        RandomEffect("level", np.array([2 + e]), e, None, "ab"[e >= 6]) for e in range(count)
    ]
    sizes = learn(data, first_sizes(effects))
    prior = TYPICAL**0.25 / np.sum(TYPICAL**0.25)
    of_first, of_second = joint(first, 0.01).sum(0) / prior, joint(second, 0.01) / prior
    linked = (of_first + prior @ of_first) / 2 * prior
    density = of_second @ (linked + prior * linked.sum()) / 2
    mean = density @ MEANS / density.sum()
    fit, (gain, error) = sizes.fit(data), log_evidence_gain(data, sizes)
    expected = np.sqrt(density @ (MEANS - mean) ** 2 / density.sum())
    assert PRIOR_STD * fit.covariance[1, 1] ** 0.5 == pytest.approx(expected, rel=0.1)
    assert fit.log_evidence + gain == pytest.approx(np.log(density.sum()), abs=4 * error + 0.02)


def test_sizes_that_compete_for_a_few_points_settle():
    """Bends and a scatter can explain the same misfit, and must not take turns at it for ever."""
    for seed in range(30):
        random = np.random.default_rng(seed)
        points, count = random.integers(3, 7), random.integers(2, 7)
        width, one = random.integers(1, points - 1), np.ones(points)
        shapes = np.cos(np.pi * np.outer(np.linspace(0, 1, points), np.arange(1, width + 1)))
        blocks, effects = [], []
        for index, rows in enumerate(1 + np.arange(count * width).reshape(count, width)):
            y = random.normal(size=points) * 10 ** random.uniform(-2, -1)
            y += shapes @ random.normal(size=width) * 10 ** random.uniform(-3, -0.5)
            columns = np.column_stack([PRIOR_STD * one, shapes, y])
            places = np.r_[0, rows, 1 + count * width]
            blocks.append(ExperimentRows(columns, places, 1e-4 * one, one))
            effects += [RandomEffect("bends", rows, index, None)]
            effects += [RandomEffect("scatter", None, index, None)]
        data = LinearData(tuple(blocks), 1 + count * width, np.eye(1), np.zeros(1), np.ones(1))
        sizes = learn(data, first_sizes(effects), 60)
        # A whole step, with no memory of the swings.
        assert learn(data, sizes._replace(step=None), 1).change_from(sizes) < 0.05
