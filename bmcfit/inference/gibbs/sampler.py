"""Add chains until noise and bias together are within the precision."""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.inference import stopping
from bmcfit.inference.auto.draws import Draws
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.gibbs.blocks import Linearisation
from bmcfit.inference.gibbs.chains import generator
from bmcfit.inference.gibbs.evidence import log_evidence
from bmcfit.inference.gibbs.sums import Length, Sums, run_chains
from bmcfit.inference.gibbs.warm_up import WarmUp
from bmcfit.inference.least_squares.search import Modes
from bmcfit.inference.moments import moments_of
from bmcfit.inference.posterior import REPLICATES, WeightedSamples
from bmcfit.inference.settings import MAX_SAMPLE_VALUES, Settings
from bmcfit.inference.sobol import Sobol

# Tuned on made-up elements and on the reference case `tungsten`. They steer only the effort.
_CHAINS = 64  # of each replicate in a batch
_ACCEPTANCE = 0.65  # that is expected of a trained proposal
_FORGOTTEN = 0.05  # of a chain's offset at its start, by the end of the burn-in
_LONGEST_BURN_IN = 60  # sweeps, beyond which importance sampling does better
_SHORTEST, _LONGEST = 2, 16  # the kept sweeps of a chain, over its burn-in
_MOST_STUCK = 0.01  # standard deviations: even the shortest run reports errors about that small
_FIRST_HISTORIES = 5.0  # over precision², which is about half of what a run needs
_MOST_GROWTH, _SPARE = 3.0, 1.05  # of the histories in one round, and over those that should do
_BIAS_SHARE = 0.5  # of the error, from which the chains are made longer
_STRIDE, _SAMPLES = 2, 5.0  # sweeps between the samples that are kept; their number × precision²
# Limits of time and memory.
_BUDGET, _FEWEST_IN_BUDGET = 500.0, 1_000_000  # histories × precision², and histories
_MOST_STATE_VALUES = 8_000_000  # of one batch's kept sweeps
_LARGEST_BLOCK = 24  # variables, whose quadratics have about 400 terms


class _Errors(NamedTuple):
    """How far the estimates of x may be off."""

    total: Array  # (2, n) of the means and the standard deviations
    attained: float  # the largest of them, in standard deviations
    bias: float  # the same for the bias alone
    effective: float  # the fewest independent draws that would give a mean as well


class _Sample:
    """The chains so far, which are run in batches."""

    def __init__(self, warm_up: WarmUp, settings: Settings, burn_in: int) -> None:
        self.warm_up, self.density, self.seed = warm_up, warm_up.density, settings.seed
        self.burn_in, self.batches, self.histories = burn_in, 0, 0
        self.origin = self.density.prior.values(warm_up.start.mode)[:, 0]
        wanted = settings.samples or _SAMPLES / settings.precision**2
        self._room = min(wanted, MAX_SAMPLE_VALUES / 2 / self.density.size)
        self._kept: list[WeightedSamples] = []
        self._purpose = f"chains {burn_in}"
        few = (settings.samples or math.inf) / (2 * REPLICATES * 2 * burn_in)
        self._chains = math.ceil(min(max(few, 8), _CHAINS))
        self.sums: Sums

    @property
    def chains(self) -> int:
        return self.batches * REPLICATES * self._chains

    def _layout(self, histories: float) -> tuple[int, Length]:
        """The batches for so many histories, an even number of them, and their chains' length.

        Where θ is drawn, short chains meet more of it. Otherwise long ones spend less on burn-in.
        """
        shortest, chains = _SHORTEST * self.burn_in, REPLICATES * self._chains
        longest = max(_MOST_STATE_VALUES / (chains * self.density.size), shortest)
        longest = shortest if self.density.drawn.size else min(longest, _LONGEST * self.burn_in)
        batches = 2 * math.ceil(histories / (2 * chains * longest))
        kept = max(histories / (batches * chains), shortest)
        return batches, Length(self.burn_in, 4 * math.ceil(kept / 4))

    def add(self, histories: float) -> None:
        (count, length), kernel = self._layout(histories), self.warm_up.kernel()
        density, chains, first = self.density, REPLICATES * self._chains, self.batches
        sobol = Sobol(len(density.drawn), REPLICATES, self.seed, "nuisance")
        room = self._room - sum(len(each.weights) for each in self._kept)

        def batch(index: int) -> tuple[Sums, WeightedSamples]:
            random = generator(self.seed, f"{self._purpose} {index}")
            normals = sobol.normal(self._chains, index * self._chains).reshape(-1, chains)
            given, weights = self.warm_up.nuisance.place(normals)
            started = self.warm_up.start.chains(given, random)
            sums, x = run_chains(kernel, started, weights, length, self.origin, random)
            has_room = (index - first) * chains * length.kept / _STRIDE < room
            x = x[:, _STRIDE - 1 :: _STRIDE] if has_room else x[:, :0]
            weights = weights * np.isfinite(started.log_likelihoods.sum(0))
            values = x.transpose(0, 2, 1).reshape(len(x), -1) + self.origin[:, None]
            return sums, WeightedSamples(values, weights.repeat(x.shape[1]))

        for sums, samples in density.run.map(batch, range(first, first + count)):
            self.sums = self.sums.plus(sums) if self.batches else sums
            self._kept.append(samples)
            self.batches += 1
        self.histories += count * chains * length.kept

    def samples(self) -> WeightedSamples:
        """Those of all batches, with each replicate's in one run."""

        def joined(parts: tuple[Array, ...]) -> Array:
            split = [np.split(each, REPLICATES, axis=-1) for each in parts]
            return np.hstack([each for replicate in zip(*split, strict=True) for each in replicate])

        values, weights = map(joined, zip(*self._kept, strict=True))
        return WeightedSamples(values, weights / weights.sum())

    def errors(self) -> _Errors:
        n, central = self.density.problem.n, self.sums.central(self.origin)
        noise, bias = (each[:, :n] for each in self.sums.noise_and_bias())
        std = np.sqrt(central.powers[1, :n].sum(1))
        if self.density.drawn.size:
            # Only the replicates show what Sobol points gain in θ, but they show it roughly.
            noise = np.minimum(noise, stopping.STUDENT * central.errors()[:, :n])
        total = np.hypot(noise, bias)
        effective = float(relative(noise[0], std).max() ** -2)
        return _Errors(
            total, stopping.reached(std, *total), stopping.reached(std, *bias), effective
        )


class GibbsSampler:
    """A `Sampler` whose chains forget their start within `burn_in` sweeps, or so it is expected."""

    def __init__(self, warm_up: WarmUp, burn_in: int, settings: Settings) -> None:
        self._warm_up, self._burn_in, self._settings = warm_up, burn_in, settings
        self._density = warm_up.density

    def trial(self) -> WeightedSamples:
        return self._warm_up.recycled()

    def training(self, runs: int) -> Array:
        return self._warm_up.proposed(runs)[self._density.problem.model_rows]

    def _sample(self) -> tuple[_Sample, _Errors]:
        """Grow the sample until it is precise or the budget is spent."""
        settings, warm_up, precision = self._settings, self._warm_up, self._settings.precision
        first = settings.samples or _FIRST_HISTORIES / precision**2
        budget = max(_BUDGET / precision**2, _FEWEST_IN_BUDGET)
        sample, more = _Sample(warm_up, settings, self._burn_in), first
        while True:
            before = sample.histories
            sample.add(more)
            budget -= sample.histories - before
            errors = sample.errors()
            growth = (errors.attained / (stopping.MARGIN * precision)) ** 2
            self._density.run.progress(1 / max(growth, 1))
            more = sample.histories * (min(_SPARE * growth, _MOST_GROWTH) - 1)
            if settings.samples or not growth > 1 or more > budget:
                return sample, errors
            if errors.bias > _BIAS_SHARE * errors.attained:
                sample, more = _Sample(warm_up, settings, 2 * sample.burn_in), sample.histories

    def converge(self) -> Draws:
        (sample, errors), problem = self._sample(), self._density.problem
        sums, self._samples, n = sample.sums, sample.samples(), problem.n
        moments = moments_of(self._samples, sums.central(sample.origin))
        moments.mean_error[:n], moments.std_error[:n] = errors.total
        between = sums.between()[:n, :n] if self._density.drawn.size else np.zeros((n, n))
        pivots = [each.proposal.block.rows[0] for each in self._warm_up.kernel().nuclides]
        diagnostics: dict[str, float | int | str] = {
            "effective_sample_size": errors.effective,
            "pivots": ", ".join(problem.names[row] for row in pivots),
            "chains": sample.chains,
            "burn_in": sample.burn_in,
            "acceptance": float(sums.accepted.min() / sums.weight),
            "bias": errors.bias,
        }
        faults = stopping.impossible(float(sums.impossible / (sums.weight + sums.impossible)))
        return Draws(
            moments,
            between,
            self._samples,
            self._warm_up.recycled(),
            sample.histories,
            errors.attained,
            diagnostics,
            faults,
        )

    def log_evidence(self) -> tuple[float, float]:
        if self._density.drawn.size:
            return math.nan, math.nan
        warm_up = self._warm_up
        return log_evidence(
            warm_up.kernel(), warm_up.start.mode, self._samples, self._settings.seed
        )


def gibbs_sampler(
    density: PosteriorDensity, modes: Modes, settings: Settings
) -> GibbsSampler | None:
    """With trained proposals, or None if the nuclides are tied too closely to move singly."""
    linear = Linearisation(density, modes.main.w, modes.secondary.w)
    blocks = linear.blocks()
    burn_in = math.log(_FORGOTTEN) / math.log(linear.contraction(blocks, _ACCEPTANCE))
    if (
        not 0 < burn_in <= _LONGEST_BURN_IN
        or max(len(each.rows) for each in blocks) > _LARGEST_BLOCK
    ):
        return None
    warm_up = WarmUp(linear, blocks, modes, settings.seed)
    if not (measured := warm_up.train(min(settings.precision, _MOST_STUCK))):
        return None
    return GibbsSampler(warm_up, max(math.ceil(burn_in), measured), settings)
