"""The energies that a fit of resolved resonances speaks for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray
from bmcfit.errors import InputError
from bmcfit.experiments.design import THERMAL_ENERGY, Design
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.writing import rounded
from bmcfit.results.endf.subject import REACH, data_of

_BEYOND_ANY_RANGE = 1e9
"""In eV."""


class Extent(NamedTuple):
    resolved: Span
    """All the tape's resolved ranges."""
    data: Span
    background: Span
    """Where `elastic_background` is added. It stands in for far levels, and holds only locally."""
    replaced: Span
    """Where the fit's covariance takes the place of the template's MF33."""


def in_ev(span: Span) -> str:
    return f"{span.low:.7g} to {span.high:.7g} eV"


def fitted_or_predicted(design: Design, key: str) -> Span:
    request, ends = design.request, [*data_of(design, key)[0]]
    if any(each.nuclide == key for mixture in request.reactions.values() for each in mixture):
        ends += [] if request.energies is None else request.energies.tolist()
        ends += request.groups.bounds.tolist() if request.groups else []
        ends += [THERMAL_ENERGY] if request.thermal else []
    return Span(min(ends), max(ends))


def find_extent(
    design: Design,
    key: str,
    resolved: Span,
    energies: Array,
    is_fitted: BoolArray,
    wanted: Sequence[float] | None,
) -> Extent:
    """For levels at these `energies`, unless a range is `wanted`."""
    data, _ = data_of(design, key)
    if wanted:
        span = _within(Span(*wanted), resolved)
        if not span.low < span.high:
            raise InputError(f"--energy-range has no part in {key}'s range, {in_ev(resolved)}")
        return Extent(resolved, data, span, span)
    background = fitted_or_predicted(design, key)
    if background.high > resolved.high * REACH or background.low < resolved.low / REACH:
        raise InputError(
            f"{key} was fitted or predicted from {in_ev(background)}, but the template's resolved "
            f"range is from {in_ev(resolved)}"
        )
    if not ((energies > 0) & (energies < background.low)).any():
        # Below the first level it has no cause to change, and a step would spoil thermal values.
        background = background._replace(low=resolved.low)
    replaced = _about_fitted(data, energies, is_fitted)
    return Extent(resolved, data, _within(background, resolved), _within(replaced, resolved))


def _about_fitted(data: Span, energies: Array, is_fitted: BoolArray) -> Span:
    """The data's range, unless a level at its end was held, or one beyond it was fitted.

    That end then lies half way from the last fitted level to the next level.
    """
    fitted = energies[is_fitted & (energies > 0)]
    if not fitted.size:
        return data
    first, last = fitted.min(), fitted.max()
    below = energies[(energies > 0) & (energies < first)].max(initial=-np.inf)
    above = energies[energies > last].min(initial=np.inf)
    low = (below + first) / 2 if first < data.low or data.low <= below else data.low
    high = (last + above) / 2 if last > data.high or above <= data.high else data.high
    return Span(max(low, 0.0), min(high, _BEYOND_ANY_RANGE))


def _within(span: Span, limits: Span) -> Span:
    return Span(*rounded(np.array(span)).clip(*limits).tolist())
