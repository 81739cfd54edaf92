"""A measured data set as its file gives it, before a deck chooses among its points and columns."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError, Position


class Role(Enum):
    """What a file says of an uncertainty column. The values are the words shown to users."""

    PLAIN = "taken as statistical"
    STATISTICAL = "statistical"
    CORRELATED = "fully correlated"
    SYSTEMATIC = "systematic"
    ALL_SYSTEMATIC = "all systematic parts"
    TOTAL = "total"
    UNSTATED = "kind not stated"


EXFOR_ROLES = {
    "err_s": Role.STATISTICAL,
    "err_t": Role.TOTAL,
    "err_sys": Role.ALL_SYSTEMATIC,
    "data_err": Role.UNSTATED,
}
"""EXFOR's headings, as `column_key` spells them. Tables made from EXFOR use them too."""


SYSTEMATIC_ROLES = (Role.CORRELATED, Role.SYSTEMATIC, Role.ALL_SYSTEMATIC)


class Uncertainty(NamedTuple):
    """One uncertainty column."""

    name: str
    role: Role
    values: Array
    """(points,) in the unit of the data, signed, and NaN where blank."""
    description: str = ""
    percent: bool = False
    """Whether the file gives it as a fraction of each value."""
    outside_total: bool = False
    """Whether the file's total leaves this part out, as one of a ratio does its standard's."""


def sounds_statistical(description: str) -> bool:
    """Whether a file's words on an uncertainty suggest that it is independent between points."""
    return any(word in description.lower() for word in ("stat", "count", "uncor", "random"))


def quadrature(columns: Iterable[Uncertainty]) -> Array:
    total: Array = np.sqrt(np.sum([column.values**2 for column in columns], axis=0))
    return total


class Dataset(NamedTuple):
    """Points in the file's order. Energies are in eV."""

    file: str
    lines: IntArray
    energy_low: Array
    energy_high: Array
    value: Array
    """NaN where blank."""
    unit: str
    """b, or empty for a pure number."""
    uncertainties: tuple[Uncertainty, ...]
    extras: Mapping[str, Array]
    """Any of thickness, its _uncertainty and indicator_thickness (atoms/b), temperature (K), and
    self_shielding and its _uncertainty."""
    resolution: Array | None = None
    """(points,) the full width of the energy, and NaN where the file gives none."""

    def error(self, point: int, cause: str) -> InputError:
        return InputError(cause, Position(self.file, int(self.lines[point])))

    def with_role(self, *roles: Role) -> list[Uncertainty]:
        """The columns of these roles that are not blank throughout.

        An asymmetric one comes as the mean of its sides, and not as `+ERR-T` and `-ERR-T`.
        """
        columns = (each for each in self.uncertainties if not each.name.startswith(("+", "-")))
        return [each for each in columns if each.role in roles and not np.isnan(each.values).all()]

    def full_columns(self, *roles: Role) -> list[Uncertainty]:
        """Those with a number at every point, and not zero throughout."""
        columns = self.with_role(*roles)
        return [each for each in columns if np.isfinite(each.values).all() and each.values.any()]

    def take(self, points: IntArray) -> "Dataset":
        """The data set with only these points, in this order."""
        if len(points) == len(self.value) and (points[1:] > points[:-1]).all():
            return self
        return self._replace(
            lines=self.lines[points],
            energy_low=self.energy_low[points],
            energy_high=self.energy_high[points],
            value=self.value[points],
            uncertainties=tuple(u._replace(values=u.values[points]) for u in self.uncertainties),
            extras={name: values[points] for name, values in self.extras.items()},
            resolution=None if self.resolution is None else self.resolution[points],
        )
