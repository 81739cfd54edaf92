"""A cautious reading of a data set's uncertainties, as far as the user gave none.

Caution here means that the set's level is not known better than was stated, however many points it
has. An uncertainty that is too small from point to point shows in the fit, and is learned.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import BoolArray
from bmcfit.deck import document
from bmcfit.errors import InputError
from bmcfit.experiments.data.advice import correlated_line, normalization_of, parts_of_total
from bmcfit.experiments.data.covariance import Context, Covariance, read_covariance
from bmcfit.experiments.data.stated import share_of, share_within, stated_parts
from bmcfit.experiments.data.uncertainty import UnclearError, statistical_columns
from bmcfit.formats.dataset import SYSTEMATIC_ROLES, Dataset, Role, Uncertainty

_TYPICAL_WITH_FLUX, _TYPICAL_WITHOUT = 0.05, 0.02
"""Normalisations. A ratio of counts with and without a sample needs no flux or efficiency."""
_COMMON_PART = math.sqrt(0.5)
"""Of an uncertainty whose parts are not known: half its least variance is taken as common."""
_MOST_COMMON = 0.95
"""Of a total, so that a statistical part is left at every point."""
_LARGE = 0.2
"""An uncertainty beyond this is seldom systematic, and a normal prior would reach zero."""
_MOST_GAPS, _GAPS_SHARE = 20, 0.25
"""So many points, if they are at most this share, are left out for lack of an uncertainty."""


class Assumption(NamedTuple):
    line: str
    """A key of the experiment, as YAML."""
    reason: str


Reading = list[Assumption]


def cautious_reading(points: Dataset, needs_flux: bool, keys: Mapping[str, str]) -> Reading:
    """The lines to add to the user's `keys`: the best founded reading that a deck would accept."""
    typical = _TYPICAL_WITH_FLUX if needs_flux else _TYPICAL_WITHOUT
    for reading in _readings(points, typical, keys):
        if _is_accepted(reading, points, keys):
            return reading
    try:
        _read([], points, keys)
    except UnclearError as error:
        if "uncertainty" not in keys:
            return []
        advice = "leave out its --uncertainty, and `init` will tell the parts apart"
        raise InputError(f"{error}: {advice}") from None
    except InputError:
        pass  # The whole deck is read next, and the message then names the experiment.
    return []


def few_gaps(points: Dataset) -> BoolArray:
    """The few points that lack an uncertainty which all the others have, if there are such."""
    gaps = np.zeros(len(points.value), dtype=bool)
    for column in _stated(points):
        lacking = ~(np.abs(column.values) > 0)
        if lacking.sum() <= min(_MOST_GAPS, _GAPS_SHARE * len(gaps)):
            gaps |= lacking & (column.role is not Role.UNSTATED or not column.name[-1].isdigit())
    return gaps


def _is_accepted(reading: Reading, points: Dataset, keys: Mapping[str, str]) -> bool:
    try:
        return not _read(reading, points, keys).shortfall or bool(keys)
    except InputError:
        return False


def _read(reading: Reading, points: Dataset, keys: Mapping[str, str]) -> Covariance:
    lines = [*(f"{key}: {value}" for key, value in keys.items()), *(a.line for a in reading)]
    experiment = document.parse("\n".join(lines) or "{}", "")
    return read_covariance(experiment, points, Context(normalization=normalization_of(experiment)))


def _readings(points: Dataset, typical: float, keys: Mapping[str, str]) -> Iterator[Reading]:
    if keys.keys() - {"uncertainty"}:
        yield []
        yield from (
            [line] for line in _statistical_only(points, typical) if "uncertainty" not in keys
        )
        return
    words = set(re.findall(r"[\w+-]+", keys.get("uncertainty", "").upper()))
    named = [column for column in points.uncertainties if column.name.upper() in words]
    if any(column.role is Role.TOTAL for column in named):
        return
    if (statistical := named or statistical_columns(points)) or keys:
        yield from ([line] for line in _systematic(points, statistical, typical))
    if keys:
        return
    if parts := parts_of_total(points):
        noise = Assumption(f"uncertainty: {parts[0].name}", "the statistical part of the total")
        rest = correlated_line([column.name for column in parts[1:]])
        yield [noise, Assumption(rest, "the other parts of the total are fully correlated")]
    for whole in _wholes(points):
        yield from _split(points, whole, typical)
    for noise in _statistical_only(points, typical):
        columns = points.with_role(*SYSTEMATIC_ROLES)
        largest = max(
            2 * typical,
            share_of(columns, points),
            *(_share(c, points) for c in _stated(points)[:1]),
        )
        yield [noise, _normalization(largest, "wide, since the entry does not make it clear")]


def _systematic(
    points: Dataset, statistical: list[Uncertainty], typical: float
) -> Iterator[Assumption]:
    """Ways to give it beside a statistical uncertainty that is clear."""
    if stated := [part.item for part in stated_parts(points, statistical)]:
        yield Assumption(correlated_line(stated), "the systematic uncertainty is fully correlated")
    taken = {column.name for column in statistical}
    if unstated := [c.name for c in points.with_role(Role.UNSTATED) if c.name not in taken]:
        yield Assumption(correlated_line(unstated), "the other columns are fully correlated")
    yield _normalization(typical, "a typical figure, since the entry has none")
    # The reader takes a normalisation for a column of the very same size.
    yield _normalization(1.2 * typical, "a typical figure, since the entry has none")


def _stated(points: Dataset) -> list[Uncertainty]:
    """The columns that may hold the statistical uncertainty, the largest first."""
    columns = points.with_role(Role.TOTAL, Role.UNSTATED, Role.PLAIN, Role.STATISTICAL)
    return sorted(columns, key=lambda column: -share_of([column], points))


def _wholes(points: Dataset) -> list[Uncertainty]:
    """Those of them that have a number above zero at every point."""
    return [column for column in _stated(points) if (column.values > 0).all()]


def _split(points: Dataset, whole: Uncertainty, typical: float) -> Iterator[Reading]:
    """A column that may hold both kinds, as a statistical part and a normalisation."""
    least = 1 / np.max(np.abs(points.value) / whole.values)
    inside = share_within(points, whole) if whole.role is Role.TOTAL else 0
    common = min(max(_COMMON_PART * least, inside), _MOST_COMMON * least, max(inside, _LARGE))
    line = f"uncertainty: {{total: {whole.name}, minus: {_percent(common, math.floor)}}}"
    noise = Assumption(line, "only a part of it is statistical")
    if whole.role is Role.TOTAL:
        outside = [column for column in points.uncertainties if column.outside_total]
        size, why = math.hypot(max(common, inside), share_of(outside, points)), "the rest of it"
    else:
        others = share_of(points.with_role(*SYSTEMATIC_ROLES), points)
        size, why = math.hypot(common, others), "the rest of it, with any systematic columns"
        if size < typical and not others:
            size, why = typical, "a typical figure, since the entry has none"
    yield [noise, _normalization(size, why)]


def _statistical_only(points: Dataset, typical: float) -> Iterator[Assumption]:
    """A statistical uncertainty for a set whose columns have gaps, or that has none."""
    for column in _wholes(points):
        if column.role is not Role.TOTAL:
            yield Assumption(f"uncertainty: {column.name}", "taken as statistical")
    why = "for a set that does not state one at every point"
    share = max([typical, *(_share(c, points) for c in _stated(points))])
    if (points.value > 0).all():
        yield Assumption(f"uncertainty: {_percent(share, math.ceil)}", why)
    size = share * np.abs(points.value).max()
    yield Assumption(f"uncertainty: {size:.2g} {points.unit}".rstrip(), why)


def _share(column: Uncertainty, points: Dataset) -> float:
    """Its median fraction of the values, where it has any."""
    known = np.flatnonzero(np.abs(column.values) > 0)
    return share_of([column._replace(values=column.values[known])], points.take(known))


def _normalization(share: float, reason: str) -> Assumption:
    prior = f"value: 1, uncertainty: {_percent(share, math.ceil)}"
    kind = "distribution: lognormal, " if share > _LARGE else ""
    return Assumption(f"normalization: {{{kind}{prior}}}", reason)


def _percent(share: float, rounding: Callable[[float], int]) -> str:
    """To two digits."""
    digit = 10 ** (math.floor(math.log10(100 * share)) - 1)
    return f"{rounding(round(100 * share / digit, 6)) * digit:.3g}%"
