"""A cautious reading of a data set's uncertainties, as far as the user gave none.

Caution here means that the set's level is not known better than was stated, however many points it
has. An uncertainty that is too small from point to point shows in the fit, and is learned.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import BoolArray
from bmcfit.deck import document
from bmcfit.deck.node import Node
from bmcfit.errors import InputError
from bmcfit.experiments.data.advice import (
    correlated_line,
    normalization_of,
    parts_of_total,
    working_ways,
)
from bmcfit.experiments.data.covariance import Context, Covariance, read_covariance, shared_items
from bmcfit.experiments.data.stated import exceeds_total, share_of, share_within, stated_parts
from bmcfit.experiments.data.uncertainty import UnclearError, statistical_columns
from bmcfit.formats.dataset import SYSTEMATIC_ROLES, Dataset, Role, Uncertainty
from bmcfit.formats.exfor.sets import excludes_normalization

_TYPICAL_WITH_FLUX, _TYPICAL_WITHOUT = 0.05, 0.02
"""Normalisations. A ratio of counts with and without a sample needs no flux or efficiency."""
_COMMON, _PERCENT = "(?:normali[sz]|systematic|absolute)", r"(\d+(?:\.\d*)?) ?(?:%|per.?cent)"
_IN_WORDS = re.compile(
    rf"{_COMMON}[^.;%]{{0,60}}?{_PERCENT}|{_PERCENT}[^.;,%]{{0,25}}?{_COMMON}", re.IGNORECASE
)
"""Such as "normalization error 8%", or "an 8 percent systematic error"."""
_TYPICAL = "a typical figure, or one in the entry's words if that is more"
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
    items: tuple[Any, ...] = ()
    """If it is a systematic uncertainty that sets can share: the same, for `correlated`."""


Reading = list[Assumption]


def typical_normalization(needs_flux: bool, error_analysis: str) -> float:
    """For a set whose columns give none. The entry's words on its errors can only raise it."""
    stated = (match[1] or match[2] for match in _IN_WORDS.finditer(error_analysis))
    shares = (share for each in stated if (share := float(each) / 100) <= _LARGE)
    return max([_TYPICAL_WITH_FLUX if needs_flux else _TYPICAL_WITHOUT, *shares])


def cautious_reading(
    points: Dataset, typical: float, keys: Mapping[str, str], group: str | None
) -> Reading:
    """The lines to add to the user's `keys`: the best founded reading that a deck would accept.

    Sets of one `group` share their systematic uncertainties, which would otherwise average out.
    """
    for reading in _readings(points, typical, keys):
        for form in ([_shared(each, group) for each in reading], reading) if group else [reading]:
            if _is_accepted(form, points, keys):
                return form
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


def _shared(assumption: Assumption, group: str) -> Assumption:
    if not assumption.items:
        return assumption
    items = shared_items(assumption.items, group)
    if assumption.line.startswith("normalization"):
        items[0]["name"] = f"{group}.normalization"
    return Assumption(correlated_line(items), f"{assumption.reason}; common to the entry's sets")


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


def _experiment(reading: Reading, keys: Mapping[str, str]) -> Node:
    lines = [*(f"{key}: {value}" for key, value in keys.items()), *(a.line for a in reading)]
    return document.parse("\n".join(lines) or "{}", "")


def _read(reading: Reading, points: Dataset, keys: Mapping[str, str]) -> Covariance:
    experiment = _experiment(reading, keys)
    return read_covariance(experiment, points, Context(normalization=normalization_of(experiment)))


def _readings(points: Dataset, typical: float, keys: Mapping[str, str]) -> Iterator[Reading]:
    if keys.keys() - {"uncertainty"}:
        yield []
        if "uncertainty" not in keys:
            yield from ([line] for line in _beside_own_systematics(points, typical, keys))
        return
    words = set(re.findall(r"[\w+-]+", keys.get("uncertainty", "").upper()))
    named = [column for column in points.uncertainties if column.name.upper() in words]
    if any(column.role is Role.TOTAL for column in named):
        return
    statistical = named or statistical_columns(points)
    # A column that is above the total is no point's own, but the largest of them all.
    if keys or (statistical and not exceeds_total(points, statistical)):
        yield from ([line] for line in _systematic(points, statistical, typical))
    if keys:
        return
    if parts := parts_of_total(points):
        noise = Assumption(f"uncertainty: {parts[0].name}", "the statistical part of the total")
        rest = [column.name for column in parts[1:]]
        yield [noise, _correlated(rest, "the other parts of the total are fully correlated")]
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


def _beside_own_systematics(
    points: Dataset, typical: float, keys: Mapping[str, str]
) -> Iterator[Assumption]:
    """The statistical uncertainty of a set whose systematic one the user gave."""
    experiment = _experiment([], keys)
    for way in working_ways(
        experiment, points, Context(normalization=normalization_of(experiment))
    ):
        line = way[0].partition("  # ")[0]
        if len(way) == 1 and any(column.name in line for column in points.uncertainties):
            yield Assumption(line, "what the entry gives besides your own figure")
    for whole in _wholes(points):
        yield next(_split(points, whole, typical))[0]
    yield from _statistical_only(points, typical)


def _systematic(
    points: Dataset, statistical: list[Uncertainty], typical: float
) -> Iterator[Assumption]:
    """Ways to give it beside a statistical uncertainty that is clear."""
    if stated := [part.item for part in stated_parts(points, statistical)]:
        yield _correlated(stated, "the systematic uncertainty is fully correlated")
    taken = {column.name for column in statistical}
    if unstated := [c.name for c in points.with_role(Role.UNSTATED) if c.name not in taken]:
        yield _correlated(unstated, "the other columns are fully correlated")
    yield _normalization(typical, _TYPICAL)
    # The reader takes a normalisation for a column of the very same size.
    yield _normalization(1.2 * typical, _TYPICAL)


def _stated(points: Dataset) -> list[Uncertainty]:
    """The columns that may hold the statistical uncertainty, the largest first."""
    columns = points.with_role(Role.TOTAL, Role.UNSTATED, Role.PLAIN, Role.STATISTICAL)
    columns = [each for each in columns if not exceeds_total(points, [each])]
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
        outside = share_of([each for each in points.uncertainties if each.outside_total], points)
        outside = outside or typical * excludes_normalization(whole.description)
        size = math.hypot(max(common, inside), outside)
        why = "the rest of it, and what it leaves out" if outside else "the rest of it"
    else:
        others = share_of(points.with_role(*SYSTEMATIC_ROLES), points)
        size, why = math.hypot(common, others), "the rest of it, with any systematic columns"
        if size < typical and not others:
            size, why = typical, _TYPICAL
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
    # Some values are not above zero, so the noise is large. For normal noise, a step between
    # neighbours is about as large as its standard deviation.
    steps = np.abs(np.diff(points.value, prepend=0))
    size = max(share * np.abs(points.value).mean(), np.median(steps))
    yield Assumption(f"uncertainty: {size:.2g} {points.unit}".rstrip(), why)


def _share(column: Uncertainty, points: Dataset) -> float:
    """Its median fraction of the values, where it has any."""
    known = np.flatnonzero(np.abs(column.values) > 0)
    return share_of([column._replace(values=column.values[known])], points.take(known))


def _correlated(items: Sequence[Any], reason: str) -> Assumption:
    return Assumption(correlated_line(items), reason, tuple(items))


def _normalization(share: float, reason: str) -> Assumption:
    figure = _percent(share, math.ceil)
    if share > _LARGE:
        prior = f"{{distribution: lognormal, value: 1, uncertainty: {figure}}}"
        return Assumption(f"normalization: {prior}", reason)
    return Assumption(f"normalization: {{value: 1, uncertainty: {figure}}}", reason, (figure,))


def _percent(share: float, rounding: Callable[[float], int]) -> str:
    """To two digits."""
    digit = 10 ** (math.floor(math.log10(100 * share)) - 1)
    return f"{rounding(round(100 * share / digit, 6)) * digit:.3g}%"
