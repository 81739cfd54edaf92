"""Each part of `auto` and of the search for modes, on a posterior that needs it.

Every test fails if its part is switched off. A limit on a cost or an efficiency lies between what
is measured with the part and without it, and docs/methods.md gives both figures.
"""

import numpy as np
import pytest
from hard_problems import HARD, Block, banana, normal
from scipy import stats
from toy_problems import plan_of, pulls, toy

from bmcfit.inference.auto.clusters import gather
from bmcfit.inference.auto.pivots import add_pivots
from bmcfit.inference.auto.proposal import Proposal
from bmcfit.inference.auto.sampler import _errors
from bmcfit.inference.auto.solve import solve_auto
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.least_squares.modes import SecondaryModes
from bmcfit.inference.least_squares.search import Modes, find_modes, principal_axes
from bmcfit.inference.posterior import REPLICATES
from bmcfit.inference.priors.marginals import LognormalPrior, NormalPrior, UniformPrior
from bmcfit.inference.problem import Run
from bmcfit.inference.settings import Settings
from bmcfit.inference.solve import solve

seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(autouse=True)
def trial_points_may_overflow():
    with np.errstate(all="ignore"):
        yield


def sample(problem, seed, **settings):
    return solve_auto(problem, Settings(seed=seed, **settings), Run())


def density_of(problem, treatment="fit"):
    return PosteriorDensity(problem, problem.prior, treatment, Run())


def plan_for(problem, seed, treatment="fit"):
    """The pilots' plan, and the model evaluations that it took."""
    density = density_of(problem, treatment)
    return plan_of(density, Settings(seed=seed)), density.run.evaluations


def mirrors(count):
    """Each parameter is near 1 or −1."""
    return toy(lambda z: z**2, [1] * count, 0.02, [NormalPrior(0.05, 1)] * count, count)


# The inner variables


@seeds
def test_the_warp_spares_pivots_where_data_press_against_bounds(seed):
    problem = toy(lambda z: z, [1.1] * 6, 0.05, [UniformPrior(0, 1)] * 6, 6)
    posterior = sample(problem, seed, samples=4096)
    assert posterior.diagnostics["pivots"] == ""
    assert posterior.diagnostics["effective_sample_size"] > 3750
    exact = stats.truncnorm(-22, -2, 1.1, 0.05)
    assert np.abs(pulls(posterior, np.full(6, exact.mean()), np.full(6, exact.std()))).max() < 5


@seeds
def test_the_skewed_variable_is_drawn_first_for_the_others_to_follow(seed):
    problem = toy(
        lambda z: [z[0] + z[1]], [1], 0.02, [LognormalPrior(1, 0.3), NormalPrior(0, 3)], 2
    )
    plan, _ = plan_for(problem, seed)
    assert plan.proposal is None
    assert plan.divergence < 0.05


@seeds
def test_wider_tails_and_the_hessian_after_the_last_step_save_draws_at_a_bound(seed):
    histories = sample(HARD["against a bound"]().problem, seed).diagnostics["histories"]
    assert histories <= 2**15


@seeds
def test_fits_start_from_the_nearest_known_minimum(seed):
    plan, _ = plan_for(banana(width=0.01).problem, seed)
    run, w = plan.laplace.density.run, np.zeros((3, 100))
    w[0], before = np.linspace(-2, 2, 100), run.evaluations
    plan.laplace.fit(w)
    assert run.evaluations - before < 150


@seeds
def test_with_few_pivots_a_fit_serves_several_pairs(seed):
    settings = Settings(nuisance="fit", samples=32_768, seed=seed)
    evaluations = solve(banana().problem, settings).posterior.diagnostics["model_evaluations"]
    assert evaluations < 1.5 * settings.samples


# The pivots


@seeds
def test_of_two_factors_only_one_is_taken_since_holding_it_straightens_the_other(seed):
    density = density_of(HARD["product"]().problem)
    main, secondary, _ = find_modes(density, seed)
    assert len(add_pivots(density, np.empty(0, np.intp), main.w, secondary.w)) == 1


def test_a_narrow_failure_is_retested_before_it_costs_a_pivot():
    """A product needs one pivot, with which it only just passes the test of normality."""
    problem = HARD["product"]().problem
    two = sum(len(plan_for(problem, seed)[0].laplace.pivots) > 1 for seed in range(60))
    assert two <= 11


@seeds
def test_a_mirror_that_the_first_search_left_out_is_found_later(seed, monkeypatch):
    monkeypatch.setattr("bmcfit.inference.least_squares.modes._MOST_MODES", 1)
    monkeypatch.setattr("bmcfit.inference.auto.pilot._MOST_ROUNDS", 2)
    plan, _ = plan_for(mirrors(2), seed)
    assert len(plan.laplace.pivots) == 2


# The pivots' proposal


@seeds
def test_modes_that_the_nuisance_moves_are_followed(seed):
    marginals = [NormalPrior(0, 1.5), NormalPrior(0, 1)]
    problem = toy(lambda z: [(z[0] - np.sin(3 * z[1])) ** 2], [1], 0.02, marginals, 1)
    plan, _ = plan_for(problem, seed, "marginalize")
    assert plan.efficiency > 0.3


@seeds
def test_mirrors_in_separate_parameters_are_recombined(seed, monkeypatch):
    """The search pushes one parameter at a time, and follows ten modes at most, of these 16."""
    offered = []

    def record(density, pivots, modes, found):
        offered.append(modes)
        if len(pivots) == 4:
            raise InterruptedError
        return Proposal(density, pivots, modes, found)

    monkeypatch.setattr("bmcfit.inference.auto.pilot.Proposal", record)
    with pytest.raises(InterruptedError):
        plan_for(mirrors(4), seed)
    assert len({tuple(w > 0) for w in offered[-1].T}) == 16


@seeds
def test_each_of_many_pivots_learns_only_from_features_that_bear_on_it(seed):
    plan, _ = plan_for(banana(8).problem, seed, "marginalize")
    assert plan.efficiency > 0.64


@seeds
def test_the_blurred_copy_follows_a_ridge_beyond_the_training_draws(seed):
    """The ridge is x1 = x0², and the proposal has seen only its middle."""
    density = density_of(banana(width=0.05).problem, "fix")
    random, both = np.random.default_rng(seed), np.arange(2)

    def ridge(x0):
        x1 = x0**2 + 0.05 * random.normal(size=len(x0))
        return density.prior.latent(np.array([x0, x1, np.zeros_like(x0)]))

    proposal = Proposal(density, both, ridge(np.array([0.3])))
    proposal.learn(ridge(0.3 + 0.15 * random.normal(size=2000)), np.full(2000, 1 / 2000))
    w, _, _ = proposal.draw(np.zeros((3, 1)), np.zeros(200_000, int), random.random((2, 200_000)))
    x0, x1, _ = density.prior.values(w)
    beyond = np.count_nonzero((np.abs(x0 - 0.3) > 0.6) & (np.abs(x1 - x0**2) < 0.1))
    assert beyond > 160


@seeds
def test_the_proposal_oversamples_a_rare_mode_that_decides_the_variance(seed):
    plan, _ = plan_for(HARD["rare mirror"]().problem, seed)
    uniform = np.random.default_rng(seed).random((len(plan.laplace.pivots), 20_000))
    w, _, _ = plan.proposal.draw(np.zeros((3, 1)), np.zeros(20_000, int), uniform)
    share = np.mean(plan.laplace.density.prior.values(w)[0] < -0.5)
    assert share > 0.1


@seeds
def test_the_pilots_learn_from_all_their_rounds(seed):
    _, evaluations = plan_for(HARD["ring"]().problem, seed)
    assert evaluations < 6500


@seeds
def test_the_pilots_end_when_they_stall(seed):
    _, evaluations = plan_for(mirrors(2), seed)
    assert evaluations < 110_000


@seeds
def test_a_long_run_relearns_its_proposal(seed):
    histories = sample(HARD["rare mirror"]().problem, seed, precision=0.007).diagnostics[
        "histories"
    ]
    assert histories <= 2**18


@pytest.mark.parametrize("seed", range(2))
def test_a_long_run_takes_up_a_mode_that_the_search_missed(seed, monkeypatch):
    """The search is made blind to the mirror, which a few of these seeds' draws meet by chance."""

    def main_mode_alone(density, seed):
        main = find_modes(density, seed).main
        none = SecondaryModes(main.w[:, :0], main.w[:, :0])
        return Modes(main, none, principal_axes(density, main.w))

    monkeypatch.setattr("bmcfit.inference.auto.solve.find_modes", main_mode_alone)
    case = Block(
        lambda a, b, theta: [a * a, a + theta, b + 120 * (a * a - 1) ** 2],
        [1.0, 1.0, 0.0],
        [0.05, 0.1, 0.2],
        [normal(0, 1, 1500), normal(0, 1, 100), normal(0, 0.35, 200)],
    )
    posterior = sample(case.problem, seed)
    assert posterior.diagnostics["histories"] <= 2**19
    assert np.abs(pulls(posterior, *case.exact("marginalize"))).max() < 4


@seeds
def test_a_small_run_goes_on_until_its_kurtosis_is_precise_too(seed):
    posterior = sample(HARD["rare mirror"]().problem, seed, nuisance="fit")
    kurtosis = posterior.moments.replicates.kurtosis[:, 0]
    assert kurtosis.std(ddof=1) / REPLICATES**0.5 < 0.2


# The nuisance parameters


@seeds
@pytest.mark.parametrize(("count", "limit"), [(1, 0.0025), (40, 0.008)])
def test_the_nuisance_is_drawn_wide_along_the_axis_that_moves_x(count, limit, seed):
    """x is the sum of θ, whose variance is 1."""
    marginals = [NormalPrior(0, 100)] + [NormalPrior(0, count**-0.5)] * count
    posterior = sample(
        toy(lambda z: [z[0] - z[1:].sum(0)], [0], 0.05, marginals, 1), seed, samples=4096
    )
    assert posterior.moments.std_error[0] < limit
    assert np.abs(pulls(posterior, np.zeros(1), np.hypot([1], 0.05))).max() < 5


def shifted_clusters(seed, shift, size, count):
    """Clusters drawn from N(0, 1) and weighted for N(shift, 1), with `size` draws in a half."""
    x = np.random.default_rng(seed).normal(size=(1, REPLICATES, count, 2, size))
    return gather(x, shift * x[0], np.ones((REPLICATES, count, 1)), np.zeros(1))


@seeds
def test_the_jackknife_removes_the_bias_of_normalising_each_cluster(seed):
    """Pooled, the mean would be low by about shift exp(shift²)/M = 0.022, for M = 16 draws."""
    estimate, noise = shifted_clusters(seed, 0.32, 8, 2000).estimate()
    assert abs(estimate[0, 0] - 0.32) < 5 * noise[0, 0] < 0.012


@seeds
def test_the_errors_hold_the_bias_that_the_jackknife_leaves(seed):
    clusters = shifted_clusters(seed, 1.0, 4, 2000)
    (mean, *_), (noise, *_) = clusters.estimate()
    reported = _errors(clusters).total[0]
    assert 10 * noise < abs(mean - 1) < 2 * reported


@seeds
def test_memory_for_few_draws_does_not_limit_the_precision(seed, monkeypatch):
    """These 8,192 draws alone would give a mean to 0.011 standard deviations."""
    problem = HARD["banana"]().problem
    monkeypatch.setattr(
        "bmcfit.inference.auto.sampler.MAX_SAMPLE_VALUES", 8192 * len(problem.names)
    )
    posterior = sample(problem, seed, precision=0.004)
    values, weights = posterior.samples
    assert not posterior.faults
    assert len(weights) <= 8192 < posterior.diagnostics["histories"]
    np.testing.assert_allclose(values @ weights, posterior.moments.mean, atol=1e-12)
    assert np.abs(pulls(posterior, *HARD["banana"]().exact("marginalize"))).max() < 4


# The fits and the search


def starts(density, seed):
    return 1.3 * np.random.default_rng(seed).normal(size=(density.size, 64))


@seeds
def test_a_corrected_step_follows_a_thin_curved_valley(seed):
    density = density_of(banana(width=0.001).problem)
    found = minimise(density, starts(density, seed), density.free, 3e-3, 60)
    assert found.converged.all()


@seeds
def test_steps_allow_for_the_curvature_of_a_priors_map(seed):
    density = density_of(toy(lambda z: z, [3], 0.01, [LognormalPrior(1, 1)], 1))
    assert minimise(density, starts(density, seed), density.free, 3e-3, 60).converged.all()
    assert density.run.evaluations < 260


def many_parameters(count, mirrored):
    """All are measured through a mixing matrix, and those in `mirrored` only by their squares."""
    mixing = np.eye(count) + 0.3 * np.eye(count, k=1)
    power = np.where(np.isin(np.arange(count), mirrored), 2, 1)[:, None]
    marginals = [NormalPrior(0.5, 1)] * count
    problem = toy(lambda z: mixing @ z**power, mixing.sum(1), 0.05, marginals, count)

    def linearise(z):
        return problem.model(z), mixing.T[:, :, None] * (power * z ** (power - 1))[:, None]

    problem.model.linearise = linearise
    return problem


@seeds
@pytest.mark.parametrize("mirrored", [[], [57], [3, 13, 98]])
def test_among_many_parameters_pooled_pushes_find_each_mirror(mirrored, seed):
    density = density_of(many_parameters(100, mirrored))
    main, secondary, _ = find_modes(density, seed)
    assert (density.prior.values(main.w) > 0).all()
    flipped = [np.flatnonzero(x < 0).tolist() for x in density.prior.values(secondary.w).T]
    assert all([row] in flipped for row in mirrored)
    # Each mirror has the odds exp(−1), by the prior alone.
    assert secondary.share > 0.26 if mirrored else secondary.share == 0
    assert density.run.evaluations < 250


def separate_mirrors(count, centre=1.5, sway=0.0):
    """x_i² = 1 is measured, and so are x_i + `sway` θ to ±1 and one further parameter for each."""
    marginals = [NormalPrior(each, 1) for each in np.broadcast_to(centre, count)]
    marginals += [NormalPrior(0, 1)] * (count + 1)

    def model(z):
        x, others, theta = z[:count], z[count:-1], z[-1]
        return np.vstack([x**2, x + sway * theta, others])

    return toy(model, np.ones(3 * count), np.repeat([0.01, 1, 1], count), marginals, 2 * count)


def flipped_in(density, w, count):
    return [np.flatnonzero(x < 0).tolist() for x in density.prior.values(w)[:count].T]


@seeds
@pytest.mark.parametrize("treatment", ["fit", "marginalize"])
def test_every_one_of_many_separate_mirrors_is_kept(treatment, seed):
    density = density_of(separate_mirrors(20), treatment)
    main, secondary, _ = find_modes(density, seed)
    assert flipped_in(density, main.w, 20) == [[]]
    assert all([row] in flipped_in(density, secondary.w, 20) for row in range(20))


@seeds
def test_the_best_combination_of_pooled_mirrors_is_the_main_mode(seed):
    """From the prior's centre, the first three fall to −1, but their data prefer +1."""
    density = density_of(separate_mirrors(20, np.where(np.arange(20) < 3, -0.2, 1.5)))
    main, secondary, _ = find_modes(density, seed)
    assert flipped_in(density, main.w, 20) == [[]]
    assert all([row] in flipped_in(density, secondary.w, 20) for row in range(20))


def test_a_far_mode_is_found_among_pooled_pushes():
    """All ten stay out at 12 in their pool, but only the first one's data want it there."""
    wanted = np.where(np.arange(10) == 0, 12, 0)

    def model(z):
        return np.vstack([(z[:10] - 6) ** 2, z[:10], z[10:]])

    measured, uncertainty = [*[36] * 10, *wanted, *[0] * 10], np.repeat([0.1, 0.6, 1], 10)
    density = density_of(toy(model, measured, uncertainty, [NormalPrior(0, 1)] * 20, 20))
    assert find_modes(density, 0).main.w[:10, 0] == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize(("sway", "most_evaluations"), [(0.3, 150), (1.0, np.inf)])
def test_a_rare_mirror_gets_its_mean_share_and_cheaply_if_it_is_steady(sway, most_evaluations):
    density = density_of(separate_mirrors(1, 3.0, sway), "marginalize")
    secondary = find_modes(density, 0).secondary
    # The log odds of x = −1 are −6 from the prior, and −2 + 2 sway θ from the data.
    share = stats.norm.expect(lambda theta: stats.logistic.cdf(-8 + 2 * sway * theta))
    assert secondary.share == pytest.approx(share, rel=0.03)
    assert density.run.evaluations < most_evaluations


def test_a_mirror_that_is_steady_only_near_the_centre_is_followed_out():
    """Its log odds −8 + θ³/2 have neither slope nor curvature at θ = 0."""
    marginals = [NormalPrior(3, 1), NormalPrior(0, 1)]
    problem = toy(lambda z: [z[0] ** 2, z[0] + z[1] ** 3 / 4], [1, 1], [0.01, 1], marginals, 1)
    share = stats.norm.expect(lambda theta: stats.logistic.cdf(-8 + theta**3 / 2))
    secondary = find_modes(density_of(problem, "marginalize"), 0).secondary
    assert secondary.share == pytest.approx(share, rel=0.1)


@seeds
def test_hopeless_fits_end_early(seed):
    """The two wells differ by far more than e¹⁵, so the worse one needs no precision."""
    problem = toy(
        lambda z: np.array([z[0] ** 2, z[0]]), [4.0, 2.0], [0.01, 0.1], [NormalPrior(0, 3)], 1
    )
    starts, rows = np.random.default_rng(seed).normal(-1.5, 1, (1, 64)), np.arange(1)
    starts[0, 0] = 2 / 3
    alone, together = (density_of(problem) for _ in range(2))
    expected = minimise(alone, starts, rows, 1e-8).cost.min()
    assert minimise(together, starts, rows, 1e-8, together=64).cost.min() == pytest.approx(expected)
    assert together.run.evaluations < 0.85 * alone.run.evaluations
