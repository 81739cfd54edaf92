"""The incident energy's resolution, as a full width in eV."""

from collections.abc import Callable

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.formats.exfor.entry import Field
from bmcfit.formats.units import scale

RESOLUTIONS = ("EN-RSL-FW", "EN-RSL-HW", "EN-RSL", "+EN-RSL", "-EN-RSL")
_SECONDS_PER_METRE = {"NSEC/M": 1e-9, "MICROSEC/M": 1e-6}
_SPEED_AT_ONE_EV = 13831.6
"""A neutron's, in m/s."""


def full_width(fields: list[Field], column: Callable[[Field], Array], energy: Array) -> Array:
    """(points,) from the fields of RESOLUTIONS, and NaN where none of them can be read.

    EN-RSL may be a full or a half width. It is taken as the full one, which is the usual meaning
    and the narrower. Most decks do not use the resolution, so a faulty one is no error.
    """
    widths = {heading: np.full(len(energy), np.nan) for heading in RESOLUTIONS}
    for field in fields:
        try:
            width = np.abs(column(field)) * _in_ev(field.unit, energy)
        except InputError:
            continue
        widths[field.heading] = np.fmin(widths[field.heading], np.where(width > 0, width, np.nan))
    full, half, unspecified, above, below = widths.values()
    narrowest: Array = np.fmin.reduce([full, 2 * half, unspecified, above + below])
    return narrowest


def _in_ev(unit: str, energy: Array) -> Array | float:
    if unit == "PER-CENT":
        return energy / 100
    if unit in _SECONDS_PER_METRE:
        # ΔE/E = 2 Δt/t, and t is 1/v for each metre of flight.
        return 2 * _SECONDS_PER_METRE[unit] * _SPEED_AT_ONE_EV * np.abs(energy) ** 1.5
    return scale(unit, "eV")
