"""What `auto` asks of each of its two samplers."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from bmcfit.arrays import Array
from bmcfit.inference.posterior import Moments, WeightedSamples


class Draws(NamedTuple):
    """A finished run."""

    moments: Moments  # of all d variables, with their bias in the errors
    between: Array  # (n, n) Cov(E[x | θ]), which is zero unless θ is drawn
    samples: WeightedSamples
    checks: WeightedSamples  # those on which a stand-in is checked, which reach every mode
    histories: int
    attained: float  # the largest error of x, in standard deviations
    diagnostics: Mapping[str, float | int | str]
    faults: tuple[str, ...]


class Sampler(Protocol):
    """It draws from its density as that is at the time, whose model may be a stand-in."""

    def trial(self) -> WeightedSamples:
        """A few draws, on which to try a stand-in."""

    def training(self, runs: int) -> Array:
        """(p, runs) the model's inputs at new draws, far into the posterior's tails."""

    def converge(self) -> Draws:
        """Draw until the precision is reached, or the budget is spent."""

    def log_evidence(self) -> tuple[float, float]:
        """ln p(y) of the last run, and its error. Both are NaN if its draws cannot tell."""
