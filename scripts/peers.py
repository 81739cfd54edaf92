"""Public samplers on a deck's `fit` posterior, at their best, for the benchmarks.

Each starts from draws of the normal approximation and works in coordinates that it whitens. Each
gets the compressed likelihood that bmcfit itself uses. Warm-up and compilation are not timed.
"""

import os
import time
from functools import cache, partial
from typing import NamedTuple

import emcee
import numpy as np

from bmcfit.arrays import index_of
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares import gls
from bmcfit.inference.priors.marginals import LognormalPrior, NormalPrior
from bmcfit.inference.problem import Run

CHAIN_GROUPS = 32
"""Independent sets of chains, whose scatter about the truth gives the true error."""
PRECISION = 0.01
RIGHT = 0.035
"""How far from the truth a peer's long run may be, beyond three of its own errors."""


class Whitened:
    """The `fit` posterior in coordinates z where its normal approximation is a unit one."""

    def __init__(self, study, assembly):
        self.study, self.assembly, self.problem = study, assembly, assembly.problem
        self.density = PosteriorDensity(self.problem, self.problem.prior, "fit", Run())
        fit = gls.fit(self.density, seed=0)
        self.centre, self.root = fit.w, np.linalg.cholesky(fit.covariance)

    def latent(self, z):
        return self.centre[:, None] + self.root @ z.T

    def log_density(self, z):
        return self.density.log_density(self.latent(z))[0]

    def cost_and_gradient(self, z):
        """−ln p (B,) up to a constant, and its gradient (B, d), with no Gauss-Newton matrix."""
        problem, bound = self.problem, self.assembly.scope.bound
        w = self.latent(z)
        values, slope, _ = problem.prior.map(w)
        outputs, jacobian = problem.model.linearise(values[problem.model_rows])
        pull = problem.prior.pull(w)
        chi2, gradient = np.einsum("ib,ib->b", w, pull), np.zeros(w.shape)
        for term in problem.terms:
            inputs = index_of(bound.inputs(term.experiment.observable.reactions))
            residuals, derivatives = term.whitened[0].linearise(outputs, jacobian[inputs], values)
            chi2 += np.einsum("ib,ib->b", residuals, residuals)
            for rows, block in derivatives:
                rows = problem.model_rows[inputs] if rows is None else list(rows)
                gradient[rows] += np.einsum("kib,ib->kb", block, residuals)
        return chi2 / 2, (gradient * slope + pull).T @ self.root

    def estimates(self, draws, groups=CHAIN_GROUPS):
        """Means and mean squares of x (2, groups, n), from z as (steps, chains, d)."""
        steps, _, d = draws.shape
        x = self.problem.prior.values(self.latent(draws.reshape(-1, d)))[: self.problem.n]
        x = x.reshape(len(x), steps, groups, -1)
        return np.array([x.mean((1, 3)).T, (x**2).mean((1, 3)).T])


def _emcee(posterior, seconds, walkers, moves):
    d = len(posterior.centre)
    sampler = emcee.EnsembleSampler(walkers, d, posterior.log_density, moves=moves, vectorize=True)
    sampler.random_state = np.random.MT19937(0).state
    state = np.random.default_rng(0).normal(size=(walkers, d))
    start, steps = time.process_time(), 0
    while time.process_time() - start < seconds / 2:
        state = sampler.run_mcmc(state, 20, store=False, skip_initial_state_check=True)
        steps += 20
    start = time.process_time()
    sampler.run_mcmc(state, steps // 2, thin_by=4, skip_initial_state_check=True)
    return time.process_time() - start, posterior.estimates(sampler.get_chain())


def _jax_potential(posterior):
    """−ln p(z) for total cross sections with a normalisation and a background, written in JAX."""
    import jax.numpy as jnp

    problem, design = posterior.problem, posterior.study.design
    ((reaction, grid),) = posterior.assembly.scope.grids.items()
    nucleus, energy = design.model.model.nuclei[reaction.nuclide], grid.energies
    awr = nucleus.target.awr
    k = 2.196807690e-3 * awr / (awr + 1) * np.sqrt(energy)
    rho = k * nucleus.default_radius / 10
    penetrability = [rho, rho**3 / (1 + rho**2), rho**5 / (9 + 3 * rho**2 + rho**4)]
    phase = [rho, rho - np.arctan(rho), rho - np.arctan2(3 * rho, 3 - rho**2)]

    # Each experiment's residuals are a fixed matrix on (normalisation × σ, background, 1).
    parts, mean = [], problem.prior.mean[:, None]
    for term, experiment in zip(problem.terms, design.experiments, strict=True):
        direct = np.setdiff1d(term.rows, problem.model_rows).tolist()
        rows = [[row for row in direct if mean[row] == kind] for kind in (1, 0)]
        matrix = term.calculated(np.eye(len(energy)), mean.repeat(len(energy), axis=1))
        data = experiment.measurement
        columns = np.column_stack([matrix, np.ones(term.points), -data.value])
        parts.append((np.linalg.qr(columns / data.uncertainty[:, None], mode="r"), *rows))
    marginals = problem.prior.marginals
    assert all(isinstance(marginal, NormalPrior | LognormalPrior) for marginal in marginals)
    location, scale, logarithmic = np.array(
        [(m.location, m.scale, m.logarithmic) for m in marginals]
    ).T

    def potential(z):
        w = posterior.centre + posterior.root @ z
        values = location + scale * w
        values = jnp.where(logarithmic, jnp.exp(values * logarithmic), values)
        named = design.model.fixed | {name: values[i] for i, name in enumerate(problem.names)}
        total = 0
        for wave in range(nucleus.max_l + 1):
            u = 1 + penetrability[wave] * np.pi * np.sqrt(energy) / (2 * rho) * named[f"S{wave}"]
            y = penetrability[wave] * named.get(f"Rinf{wave}", 0)
            cos, sin = np.cos(2 * phase[wave]), np.sin(2 * phase[wave])
            loss = 1 + cos - 2 * (u * cos + y * sin) / (u * u + y * y)
            total += 2 * np.pi / k**2 * (2 * wave + 1) * loss
        chi2 = w @ problem.prior.precision @ w
        for matrix, norm, background in parts:
            residual = matrix[:, :-2] @ total * (values[norm[0]] if norm else 1) + matrix[:, -1]
            residual += matrix[:, -2] * values[background[0]] if background else 0
            chi2 += residual @ residual
        return chi2 / 2

    z = np.random.default_rng(0).normal(size=(4, len(location)))
    gap = np.array([potential(row) for row in z]) + posterior.log_density(z)
    assert np.ptp(gap) < 1e-5, "the JAX model is not the deck's"
    return potential


def _numpyro():
    """JAX on one thread and in double precision, and NumPyro's maker of Hamiltonian kernels."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    import jax
    from numpyro.infer.hmc import hmc

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax, hmc


def _nuts(posterior, seconds, acceptance):
    jax, hmc = _numpyro()
    initialise, step = hmc(_jax_potential(posterior), algo="NUTS")
    warm_up, length = 500, 100

    def advance(state, count):
        return jax.lax.scan(lambda s, _: ((s := step(s)), s.z), state, length=count)

    def chain(key):
        z = jax.random.normal(key, posterior.centre.shape)
        state = initialise(z, warm_up, dense_mass=True, target_accept_prob=acceptance, rng_key=key)
        return advance(state, warm_up)[0]

    states = jax.lax.map(chain, jax.random.split(jax.random.PRNGKey(0), CHAIN_GROUPS))
    run = jax.jit(partial(jax.lax.map, partial(advance, count=length)))
    states = jax.block_until_ready(run(states))[0]
    start, draws = time.process_time(), []
    while time.process_time() - start < seconds:
        states, z = jax.block_until_ready(run(states))
        draws.append(z)
    elapsed = time.process_time() - start
    return elapsed, posterior.estimates(np.concatenate(draws, axis=1).transpose(1, 0, 2))


def _called_back(posterior):
    """−ln p(z) for JAX. Under `vmap`, all chains share one call of bmcfit's own gradient."""
    jax, _ = _numpyro()
    z = np.random.default_rng(0).normal(size=(4, len(posterior.centre)))
    cost, gradient = posterior.cost_and_gradient(z)
    own = posterior.density.expand(posterior.latent(z), posterior.density.free)
    is_same = np.ptp(cost - own.cost) < 1e-5 and np.allclose(
        gradient, own.gradient @ posterior.root
    )
    assert is_same, "the peer's likelihood is not the deck's"

    @np.errstate(all="ignore")
    def batch(z):
        return posterior.cost_and_gradient(np.asarray(z))

    def with_gradient(z):
        shapes = [jax.ShapeDtypeStruct(shape, z.dtype) for shape in ((), z.shape)]
        return jax.pure_callback(batch, tuple(shapes), z, vmap_method="broadcast_all")

    potential = jax.custom_vjp(lambda z: with_gradient(z)[0])
    potential.defvjp(with_gradient, lambda gradient, factor: (factor * gradient,))
    return potential


@cache
def _hamiltonian_chains(posterior, chains):
    """A function that takes all chains along one path, and their states after a warm-up."""
    jax, hmc = _numpyro()
    initialise, step = hmc(_called_back(posterior), algo="HMC")
    rng = np.random.default_rng(0)

    @jax.jit
    @jax.vmap
    def start(z, key):
        return initialise(z, 0, adapt_step_size=False, adapt_mass_matrix=False, rng_key=key)

    @jax.jit
    @jax.vmap
    def follow(state, step_size, length):
        adapted = state.adapt_state._replace(step_size=step_size)
        return step(state._replace(adapt_state=adapted, trajectory_length=length))

    def advance(states, step_size, steps):
        # Random sizes keep a chain from sticking in a narrow place, or from moving periodically.
        sizes = step_size * rng.uniform(0.5, 1.5, chains)
        # NumPyro rounds the number of steps up, so the length is a hair short of a whole number.
        return jax.block_until_ready(follow(states, sizes, 0.999 * steps * sizes))

    z = rng.normal(size=(chains, len(posterior.centre)))
    states = start(z, jax.random.split(jax.random.PRNGKey(0), chains))
    for step_size in np.geomspace(0.05, 0.4, 16):
        states = advance(states, step_size, 5)
    return advance, states


def _hamiltonian(posterior, seconds, chains, step_size, steps):
    advance, states = _hamiltonian_chains(posterior, chains)
    start, draws = time.process_time(), []
    while time.process_time() - start < seconds:
        states = advance(states, step_size, steps)
        draws.append(states.z)
    return time.process_time() - start, posterior.estimates(np.array(draws), chains)


def hamiltonian(chains, paths):
    """A setting for each path, which is a number of leapfrog steps and their mean size."""
    return {
        f"{chains} chains, {steps} steps of {size}": partial(
            _hamiltonian, chains=chains, step_size=size, steps=steps
        )
        for steps, size in paths
    }


class Trial(NamedTuple):
    """A peer's run with one setting."""

    seconds: float
    """To a true precision of `PRECISION` on the parameters that it is judged on."""
    setting: str
    missed: list[str]
    """The parameters whose mean or standard deviation it gets wrong, and is not judged on."""
    bias: np.ndarray
    """(2, n) of the means and standard deviations, in standard deviations."""


def best_trial(settings, posterior, truth, seconds, excused=()):
    """The fastest of the settings that miss least, scaled as a Markov chain's error is.

    `truth` (2, n) holds the means and standard deviations. The parameters that are named in
    `excused` count neither as missed nor towards the time.
    """
    names, trials = np.array(posterior.problem.names[: posterior.problem.n]), []
    counts = ~np.isin(names, excused)
    for setting, run in settings.items():
        elapsed, (means, squares) = run(posterior, seconds)
        variances = squares - 2 * truth[0] * means + truth[0] ** 2
        pulls = np.array([(means - truth[0]) / truth[1], (variances / truth[1] ** 2 - 1) / 2])
        bias, error = pulls.mean(1), np.sqrt((pulls**2).mean(1) / len(means))
        is_right = (np.abs(bias) <= RIGHT + 3 * error).all(0)
        judged = error[:, counts & is_right]
        needed = elapsed * (judged.max() / PRECISION) ** 2 if judged.size else np.inf
        trials.append(Trial(needed, setting, names[counts & ~is_right].tolist(), bias))
    return min(trials, key=lambda trial: (len(trial.missed), trial.seconds))


PEERS = {
    "emcee": {
        f"{name}, {walkers} walkers": partial(_emcee, walkers=walkers, moves=move())
        for name, move in (
            ("differential evolution", emcee.moves.DEMove),
            ("stretch", emcee.moves.StretchMove),
        )
        for walkers in (256, 1024)
    },
    "NumPyro NUTS": {
        f"dense mass, acceptance {acceptance}": partial(_nuts, acceptance=acceptance)
        for acceptance in (0.7, 0.9)
    },
    # Totals are so cheap that it takes many chains to hide the cost of a call. But only fewer and
    # longer ones, with small steps, reach the tails of five-sets.
    "NumPyro HMC": hamiltonian(2048, ((2, 0.8), (2, 1.0), (3, 0.6)))
    | hamiltonian(512, ((20, 0.1), (50, 0.05))),
}
"""For each peer, the settings that are tried on totals. A run gives its seconds and estimates."""
