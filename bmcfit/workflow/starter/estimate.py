"""What one source says of one average resonance parameter."""

import math
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    """The mean, in eV or fm."""
    uncertainty: float
    """The standard deviation over the mean."""
    source: str
    """For the deck's comment."""

    @classmethod
    def from_median(cls, median: float, log_std: float, source: str) -> "Estimate":
        """The moments of a lognormal distribution, whose logarithm has this standard deviation."""
        return cls(median * math.exp(log_std**2 / 2), math.sqrt(math.expm1(log_std**2)), source)

    def times(self, factor: float) -> "Estimate":
        return self._replace(value=self.value * factor)


def radius_factor(mass_number: int, wave: int, radius: float) -> float:
    """What turns a published strength function into that for a channel radius in fm.

    Compilations take 1.35 A^⅓ fm. The same neutron widths need the same S a^2l, where ka ≪ 1.
    """
    return float((1.35 * mass_number ** (1 / 3) / radius) ** (2 * wave))
