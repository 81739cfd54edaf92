"""The corner plot: samples of each pair of parameters, under the GLS ellipse."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bmcfit.arrays import Array
from bmcfit.inference.moments import effective_size, resample
from bmcfit.inference.posterior import WeightedSamples
from bmcfit.results.levels import levels_of, most_correlated
from bmcfit.results.report import style
from bmcfit.results.report.entry import ReportedResult, naming, parameter_labels
from bmcfit.results.report.style import Plot

SHOWN, _OF_LEVELS = 6, 4
"""How many parameters are chosen, unless the user names them."""
MASSES = np.array([0.68, 0.95])
_DOTS = 2000
_NODES = 120
_NARROW = 1e-3
"""Relative. The ticks of a narrower axis would need too many digits."""
_NORMAL_QUARTER = 0.637
"""The shortest interval that holds a quarter of a unit normal distribution."""


class Layer(NamedTuple):
    """One distribution to draw: samples if it has them, and otherwise a normal one."""

    label: str
    names: tuple[str, ...]
    mean: Array
    covariance: Array
    line: dict[str, Any]
    samples: WeightedSamples | None = None

    def of(self, *names: str) -> "Layer":
        rows = [self.names.index(name) for name in names]
        samples = self.samples and self.samples._replace(values=self.samples.values[rows])
        covariance = self.covariance[np.ix_(rows, rows)]
        return Layer(self.label, names, self.mean[rows], covariance, self.line, samples)


def most_informed(entries: Sequence[ReportedResult]) -> list[str]:
    """The parameters whose priors the data narrow most, in the deck's order.

    Of many levels those would be unrelated energies, so there it is the most strongly correlated.
    """
    result = entries[0].result
    if levels_of(result):
        return [result.parameters.names[index] for index in most_correlated(result, _OF_LEVELS)]
    chosen = np.argsort(result.posterior.std / result.prior.std, kind="stable")[:SHOWN]
    return [result.parameters.names[index] for index in sorted(chosen)]


def corner_plot(entries: Sequence[ReportedResult], names: Sequence[str]) -> Plot:
    layers, labels, count = _layers(entries), parameter_labels(entries), len(names)
    size = style.NARROW if count <= 2 else min(1.6 * count + 0.4, max(style.WIDE, 0.9 * count))
    figure = style.fixed_figure(size, size)
    edge, top = (0.68 if entries[0].result.has_levels else 0.58) / size, 1 - 0.08 / size
    grid = figure.add_gridspec(
        count, count, left=edge, bottom=edge, right=top, top=top, wspace=0.06, hspace=0.06
    )
    limits = {name: _limits(layers, name) for name in names}
    for row, y in enumerate(names):
        for column, x in enumerate(names[: row + 1]):
            axes = figure.add_subplot(grid[row, column])
            for layer in (each for each in layers if x in each.names and y in each.names):
                if x == y:
                    _draw_marginal(axes, layer.of(x), limits[x])
                else:
                    _draw_pair(axes, layer.of(x, y), dots=len(entries) == 1)
            _scale(axes, "x", limits[x], labels[x] if row == count - 1 else None)
            if x == y:
                axes.set(yticks=[], ylim=(0, 1.25 * axes.get_ylim()[1] if count == 1 else None))
            else:
                _scale(axes, "y", limits[y], labels[y] if column == 0 else None)
    handles = {
        style.short(layer.label, 22 if count <= 2 else 40): Line2D([], [], **layer.line)
        for layer in layers
    }
    figure.align_ylabels()
    style.add_key(figure, handles, loc="upper right", bbox_to_anchor=(top, top))
    caption = "The posterior of each parameter and each pair."
    caption += " Contours and ellipses hold 68% and 95%."
    if count < len(labels):
        caption += f" These are {count} of the {len(labels)} parameters;"
        caption += " --parameters chooses others."
    return Plot("corner", figure, caption)


def _layers(entries: Sequence[ReportedResult]) -> list[Layer]:
    layers = []
    for index, entry in enumerate(entries):
        result, line = entry.result, {"color": style.colour(index), "linewidth": 1.0}
        label = entry.label if len(entries) > 1 else "samples" if result.samples else "GLS"
        moments = result.posterior.mean, result.posterior.covariance
        stored = result.samples
        samples = WeightedSamples(stored.parameters.T, stored.weights) if stored else None
        layers.append(Layer(label, result.parameters.names, *moments, line, samples))
    if all(entry.result.samples for entry in entries):
        first = entries[0]
        label = naming("GLS", first, entries)
        if first.gls_treatment != first.result.treatment:
            label += f" ({first.gls_treatment})"
        line = {"color": "black", "linewidth": 0.8, "linestyle": "--"}
        layers.append(Layer(label, layers[0].names, first.gls.mean, first.gls.covariance, line))
    return layers


def _limits(layers: Sequence[Layer], name: str) -> tuple[float, float]:
    ends: list[float] = []
    for layer in (each.of(name) for each in layers if name in each.names):
        if layer.samples is None:
            ends += list(layer.mean[0] + math.sqrt(layer.covariance[0, 0]) * np.array([-3.2, 3.2]))
        else:
            draws = layer.samples.values[0, resample(layer.samples.weights, 4 * _DOTS)]
            ends += np.quantile(draws, [0.001, 0.999]).tolist()
    margin = 0.04 * (max(ends) - min(ends)) or 0.01 * abs(ends[0]) or 1.0
    return min(ends) - margin, max(ends) + margin


def _scale(axes: Axes, which: str, limits: tuple[float, float], label: str | None) -> None:
    """Limits and ticks. A power of ten goes into the label, where it collides with nothing."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}lim": limits})
    low, high = limits
    # A level's energy is known to so many digits that only its offset from a round one fits.
    origin = 0.0
    if high - low < _NARROW * abs(low):
        origin = round(low / 2 + high / 2, -math.ceil(math.log10(high - low)))
    low, high = low - origin, high - origin
    ticks = np.array(_ticks(low, high))
    axis.set_ticks(origin + ticks)
    if label is None:
        axes.tick_params(axis="x" if which == "x" else "y", labelleft=False, labelbottom=False)
        return
    power = math.floor(math.log10(max(abs(low), abs(high))))
    power = 0 if -2 < power < 4 else power
    axis.set_ticklabels([f"{tick / 10.0**power:z.6g}".replace("-", "−") for tick in ticks])
    exponent = str(-power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    label = style.short(label, 20) + (f" × 10{exponent}" if power else "")
    label += f"\nfrom {origin:.12g}" if origin else ""
    # A panel has room for 17 letters of 8 points, and a name that starts with a nuclide has more.
    axis.set_label_text(label, size=8 * min(1, 17 / max(map(len, label.splitlines()))))
    if which == "y":
        axes.tick_params(axis="y", pad=1.5)


def _ticks(low: float, high: float) -> list[float]:
    """The roundest numbers of which two or three fit, clear of the neighbouring panels."""
    low, high = low + 0.09 * (high - low), high - 0.09 * (high - low)
    decade = 10.0 ** math.floor(math.log10(high - low))
    for step in decade * np.array([5, 4, 3, 2, 1, 0.5, 0.4]):
        ticks = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        if len(ticks) >= 2:
            break
    return list(ticks)


def _draw_marginal(axes: Axes, layer: Layer, limits: tuple[float, float]) -> None:
    if layer.samples is not None:
        (values,), weights = layer.samples
        # Rice's rule, a little finer, for the effective number of samples.
        bins = round(np.clip(2.5 * effective_size(weights) ** (1 / 3), 12, 50))
        counts, edges = np.histogram(values, bins, limits, weights=weights)
        density = counts / np.diff(edges)
        axes.stairs(density, edges, fill=True, color=layer.line["color"], alpha=0.1)
        axes.stairs(density, edges, **layer.line)
    elif (std := math.sqrt(layer.covariance[0, 0])) > 0:
        z = np.linspace(-4.5, 4.5, 121)
        density = np.exp(-(z**2) / 2) / (std * math.sqrt(2 * math.pi))
        axes.plot(layer.mean[0] + std * z, density, **layer.line)


def _draw_pair(axes: Axes, layer: Layer, dots: bool) -> None:
    std = np.sqrt(layer.covariance.diagonal())
    if not std.all():
        axes.plot(*layer.mean, "o", color=layer.line["color"])
        return
    rho = np.clip(layer.covariance[0, 1] / std.prod(), -1 + 1e-12, 1 - 1e-12)
    root = std[:, None] * np.array([[1, 0], [rho, math.sqrt(1 - rho**2)]])
    if layer.samples is None:
        # A normal distribution in a plane holds 1 − exp(−r²/2) within r standard deviations.
        angles = np.linspace(0, 2 * math.pi, 91)
        for radius in np.sqrt(-2 * np.log(1 - MASSES)):
            circle = radius * np.array([np.cos(angles), np.sin(angles)])
            axes.plot(*(layer.mean[:, None] + root @ circle), **layer.line, zorder=3)
        return
    (values, weights), colour = layer.samples, layer.line["color"]
    if dots:
        # A stride would keep only one of each antithetic pair, so these are drawn at random.
        picks = np.random.default_rng(0).choice(len(weights), _DOTS, p=weights)
        x, y = values[:, picks]
        axes.plot(x, y, ".", ms=1.6, mew=0, color=colour, alpha=0.3, rasterized=True, zorder=1)
    whitened = np.linalg.solve(root, values - layer.mean[:, None])
    grid, density, levels = smooth_density(whitened, weights)
    x, y = layer.mean[:, None, None] + np.tensordot(root, grid, 1)
    width = layer.line["linewidth"]
    axes.contour(x, y, density, np.unique(levels), colors=colour, linewidths=width)


def smooth_density(whitened: Array, weights: Array) -> tuple[Array, Array, Array]:
    """From samples (2, N) of unit variance: a grid (2, k, k), a density on it, and two levels.

    Each level's contour holds one of MASSES of the samples, however much the kernel blurs them.
    """
    even = np.sort(whitened[:, resample(weights, _DOTS)], axis=1)
    # Scott's rule, with the width of the densest quarter, so that a narrow mode stays narrow.
    quarter = (even[:, _DOTS // 4 :] - even[:, : -_DOTS // 4]).min(axis=1) / _NORMAL_QUARTER
    bandwidths = np.clip(quarter, 0.02, 1) * effective_size(weights) ** (-1 / 6)
    nodes = np.linspace(even[:, 0] - 3 * bandwidths, even[:, -1] + 3 * bandwidths, _NODES).T
    steps = nodes[:, 1:2] - nodes[:, :1]
    i, j = np.rint((whitened - nodes[:, :1]) / steps).clip(0, _NODES - 1).astype(int)
    counts = np.bincount(i * _NODES + j, weights, _NODES**2).reshape(_NODES, _NODES)
    distances = (nodes[:, :, None] - nodes[:, None, :]) / bandwidths[:, None, None]
    across, up = np.exp(-0.5 * np.minimum(distances**2, 200))
    density = across @ counts @ up
    densest_first = np.argsort(-density, axis=None)
    enclosed = counts.ravel()[densest_first].cumsum()
    cells = densest_first[np.searchsorted(enclosed, MASSES * counts.sum())]
    return np.array(np.meshgrid(*nodes, indexing="ij")), density, density.ravel()[cells]
