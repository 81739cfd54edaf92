"""`bins`: raw channels averaged into wider bins, as ȳ = Σ w y with w in proportion to their widths.

The weights owe nothing to the measured values, and so nothing to the stated uncertainties either.
Those follow the counts, and so the resonances as well as the noise: weights of 1/u² would favour
the valleys of a capture cross section and the dips of a transmission, however long one counted.
"""

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.deck.energies import read_bounds
from bmcfit.deck.node import Node
from bmcfit.experiments.data.channels import SAMPLE_COLUMNS, Channels
from bmcfit.experiments.data.measurement import Binning, Component, Measurement, Stretches
from bmcfit.experiments.data.points import ENERGY_ROUNDING, within
from bmcfit.formats.dataset import Dataset

MAX_BINS = 100_000
_WIDEST_PART = 0.05
"""In ln E. The mean of a ratio over it is the ratio of the means to 2e-4, for slopes up to 1."""
_MOST_GAPS_CALCULATED, _MOST_GAPS_SCATTERED = 32, 3
"""Of one bin. Limits of time: narrower gaps count by their share of the bin, not their place."""
_FACTOR_COLUMNS = ("self_shielding", "self_shielding_uncertainty")


def read_edges(node: Node) -> Array:
    return read_bounds(node, MAX_BINS)


def within_edges(node: Node, edges: Array, data: Dataset, rows: BoolArray) -> BoolArray:
    """Those of the `rows` that lie wholly between the first edge and the last."""
    inside = rows & within(data, edges[0], edges[-1])
    if not inside.any():
        raise node.error(
            f"no point of {data.file} is in these bins: its energies run from "
            f"{data.energy_low[rows].min():g} to {data.energy_high[rows].max():g} eV"
        )
    return inside


class _Means:
    """Weighted means over runs of consecutive channels."""

    def __init__(self, is_first: BoolArray, width: Array) -> None:
        self.is_first, self.starts = is_first, np.flatnonzero(is_first)
        self.counts = np.diff(self.starts, append=len(width))
        self.width = self.sum(width)
        self.weights = width / self.spread(self.width)

    def __call__(self, values: Array) -> Array:
        return self.sum(self.weights * values)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def spread(self, by_run: Array) -> Array:
        """Each run's number, for each of its channels."""
        return np.repeat(by_run, self.counts)

    def extent(self, low: Array, high: Array) -> tuple[Array, Array]:
        return np.minimum.reduceat(low, self.starts), np.maximum.reduceat(high, self.starts)

    def stretches(self, parts: "_Means", low: Array, high: Array) -> Stretches:
        """The `parts` of these runs, which reach from `low` to `high`."""
        owner = np.searchsorted(self.starts, parts.starts, side="right") - 1
        return Stretches(low, high, parts.width / self.width[owner], owner)


def binned(
    node: Node, edges: Array, data: Dataset, raw: Measurement, channels: Channels, seen: Array
) -> Measurement:
    """The measurement `raw` of the points `data`, in the bins that are not empty.

    `seen` (points,) is the width in eV over which each channel averages the resonances.
    """
    middle = (data.energy_low + data.energy_high) / 2
    index = np.searchsorted(edges[1:-1] * (1 - ENERGY_ROUNDING), middle)
    order = np.argsort(index * (channels.sample.max() + 1) + channels.sample, kind="stable")
    index, middle, seen, channels = index[order], middle[order], seen[order], channels.take(order)
    value, stated = raw.value[order], (raw.energy_low[order], raw.energy_high[order])
    mean = _Means(_changes(index) | _changes(channels.sample), channels.width)

    uncertainty, correlation = _statistical(mean, raw, order)
    if not uncertainty.all():
        empty = index[mean.starts[np.argmin(uncertainty)]]
        raise node.error(
            f"every point of {data.file} from {edges[empty]:g} to {edges[empty + 1]:g} eV has a "
            "statistical uncertainty of zero: widen that bin"
        )
    # If a bin's mean were other than measured, its channels would move in proportion to this.
    size = mean.spread(mean(np.abs(value)))
    pattern = np.divide(np.abs(value), size, out=np.ones_like(value), where=size > 0)
    law = raw.variance_law
    law = None if law is None else _variance_law(mean, law[order], value, pattern)
    components, common = (
        tuple(_component(mean, each.take(order), value, pattern) for each in listed)
        for listed in (raw.components, raw.common)
    )

    is_point = (data.energy_low == data.energy_high)[order]
    low, high = mean.extent(*_reach(channels, is_point, edges[index], edges[index + 1]))
    first, last = mean.extent(*stated)
    low, high = np.minimum(low, first), np.maximum(high, last)
    gaps = _gaps(mean, channels)
    # Even steps in ln E, none wider than _WIDEST_PART.
    span = np.log(high / low)
    steps = np.log(middle / mean.spread(low)) * mean.spread(np.ceil(span / _WIDEST_PART) / span)
    cuts = _changes(steps.astype(np.intp)) | _widest(mean, gaps, _MOST_GAPS_CALCULATED)
    parts = _Means(mean.is_first | cuts, channels.width)
    runs = _Means(mean.is_first | _widest(mean, gaps, _MOST_GAPS_SCATTERED), channels.width)

    factors = {name: data.extras[name][order] for name in _FACTOR_COLUMNS if name in data.extras}
    binning = Binning(
        channels=raw,
        counts=mean.counts,
        parts=_like_moments(mean, parts, *stated, low, high),
        factors={name: parts(column) for name, column in factors.items()},
        covered=mean.stretches(runs, *_covered(runs, channels, seen)),
    )
    firsts = order[mean.starts]
    columns = {name: data.extras[name][firsts] for name in SAMPLE_COLUMNS if name in data.extras}
    columns |= {name: mean(column) for name, column in factors.items()}
    return raw._replace(
        energy_low=low,
        energy_high=high,
        value=mean(value),
        uncertainty=uncertainty,
        correlation=correlation,
        components=components,
        common=common,
        variance_law=law,
        binning=binning,
    ).with_columns(columns)


def _changes(labels: IntArray) -> BoolArray:
    return np.append(True, labels[1:] != labels[:-1])


def _statistical(mean: _Means, raw: Measurement, order: IntArray) -> tuple[Array, Array | None]:
    """The standard deviations and correlations of W C Wᵀ."""
    weighted = mean.weights * raw.uncertainty[order]
    if raw.correlation is None:
        return np.sqrt(mean.sum(weighted**2)), None
    covariance = raw.correlation[np.ix_(order, order)] * np.outer(weighted, weighted)
    covariance = mean.sum(mean.sum(covariance).T)
    std = np.sqrt(covariance.diagonal())
    return std, covariance / np.outer(std, std)


def _variance_law(mean: _Means, law: Array, value: Array, pattern: Array) -> Array:
    """(bins, 3): Σ w² (a + b y + c y²) as a polynomial in the mean t, with y = rest + pattern t."""
    a, b, c = law.T * mean.weights**2
    rest = value - pattern * mean.spread(mean(value))
    powers = a + rest * (b + c * rest), pattern * (b + 2 * c * rest), c * pattern**2
    return np.column_stack([mean.sum(each) for each in powers])


def _component(mean: _Means, raw: Component, value: Array, pattern: Array) -> Component:
    """It shifts a bin by the mean of its shifts of the channels."""
    shift = mean(raw.shift(value))
    if raw.relative is None:
        return Component(raw.name, None, shift)
    relative = mean(raw.relative * pattern)
    scaled = relative * mean(value)
    is_factor = raw.absolute is None and np.allclose(shift, scaled, 1e-9, 0)
    return Component(raw.name, relative, None if is_factor else shift - scaled)


def _reach(
    channels: Channels, is_point: BoolArray, bottom: Array, top: Array
) -> tuple[Array, Array]:
    """The channels' ends. Those of a point that is within a channel of its bin's edge are that."""
    width = channels.high - channels.low
    return (
        np.where(is_point & (channels.low - width < bottom), bottom, channels.low),
        np.where(is_point & (channels.high + width > top), top, channels.high),
    )


def _gaps(mean: _Means, channels: Channels) -> Array:
    """The width in eV that no channel covers below each, if that is half a channel or more."""
    gaps = np.append(0.0, channels.low[1:] - channels.high[:-1])
    return np.where(~mean.is_first & (2 * gaps >= channels.high - channels.low), gaps, 0)


def _widest(mean: _Means, gaps: Array, most: int) -> BoolArray:
    """The channels that follow the `most` widest gaps of each bin."""
    places = np.flatnonzero(gaps)
    owner = np.searchsorted(mean.starts, places, side="right")
    rank = np.arange(len(places)) - np.searchsorted(owner, owner)
    chosen = np.zeros(len(gaps), bool)
    chosen[places[np.lexsort((-gaps[places], owner))][rank < most]] = True
    return chosen


def _like_moments(
    mean: _Means, parts: _Means, low: Array, high: Array, bottom: Array, top: Array
) -> Stretches:
    """For each part, the flat range with the mean and variance of its channels' energies.

    That is the range itself for bins that touch, and the energy itself for a single point. It is
    kept between the `bottom` and `top` of its bin.
    """
    middle = (low + high) / 2
    centre = parts(middle)
    variance = parts((middle - parts.spread(centre)) ** 2 + (high - low) ** 2 / 12)
    found = mean.stretches(parts, centre, centre)
    room = np.minimum(centre - bottom[found.owner], top[found.owner] - centre)
    half = np.minimum(np.sqrt(3 * variance), np.maximum(room, 0))
    return found._replace(low=centre - half, high=centre + half)


def _covered(runs: _Means, channels: Channels, seen: Array) -> tuple[Array, Array]:
    """For each run, the range whose flat average scatters as its mean does.

    The variance of an average goes as 1/width, so that of the mean goes as Σ w²/seen.
    """
    low, high = runs.extent(channels.low, channels.high)
    width = np.minimum(1 / runs.sum(runs.weights**2 / seen), high - low)
    return (low + high - width) / 2, (low + high + width) / 2
