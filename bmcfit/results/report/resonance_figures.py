"""Resolved resonances: the data, the fit and the residuals, in strips over stretches of energy.

The fit is drawn only where it was calculated, which is at the data's own points.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bmcfit.arrays import Array, IntArray
from bmcfit.results.record import FittedExperiment
from bmcfit.results.report import style
from bmcfit.results.report.data_figures import Points
from bmcfit.results.report.entry import ReportedResult, naming
from bmcfit.results.report.style import Handle, Plot

POINTS_PER_STRIP, PEAKS_PER_STRIP = 8000, 8
"""What a strip shows well. Strips hold more if there would be over MOST_STRIPS in all."""
MOST_STRIPS, STRIPS_PER_FIGURE, MOST_EXPERIMENTS = 32, 4, 60
COLUMNS = 600
"""Of a line with more points, each column keeps its highest and its lowest."""
_MOST_BARS, _FEWEST_JOINED = 500, 30
_FAINTEST = 1e-4
"""Of a cross section's highest peak: what lies lower does not count as structure."""
_WILD = 10.0
"""An uncertainty, over the median of its strip."""
_GAP = 5.0
"""A step between points that is so many times each of the steps beside it breaks the line."""
_STRIP, _RESIDUALS, _BELOW = 1.35, 0.6, 0.48  # inches
_DOTS = "#777777"


def resonance_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot | str]:
    sets = _data_sets(entries)
    if len(sets) > MOST_EXPERIMENTS:
        yield f"<p>These are the first {MOST_EXPERIMENTS} of {len(sets):,} experiments.</p>"
    sets = dict(list(sets.items())[:MOST_EXPERIMENTS])
    loads = {name: _load(next(iter(fits.values()))) for name, fits in sets.items()}
    per_strip = max(1.0, sum(each[-1] for each in loads.values()) / MOST_STRIPS)
    for name, fits in sets.items():
        strips = _strips(loads[name], per_strip)
        pages = range(0, len(strips), STRIPS_PER_FIGURE)
        for number, first in enumerate(pages, 1):
            plot = _plot(name, fits, strips[first : first + STRIPS_PER_FIGURE], entries)
            if len(pages) > 1:
                caption = f"{plot.caption} This is part {number} of {len(pages)}."
                plot = Plot(f"{plot.name}-{number}", plot.figure, caption)
            yield plot


def _load(data: FittedExperiment) -> Array:
    """(points,) how many strips are filled up to each point, by the points and by the peaks."""
    height, top = data.calculated, data.calculated.max()
    if data.observable != "transmission" and top > 0:
        height = np.log(height.clip(min=_FAINTEST * top))
    peaks = np.abs(np.diff(height, prepend=height[0])) / (2 * np.ptp(height) or 1)
    return np.cumsum(1 / POINTS_PER_STRIP + peaks / PEAKS_PER_STRIP)


def _strips(load: Array, per_strip: float) -> list[slice]:
    """Runs of points that have equal loads."""
    count = max(min(round(load[-1] / per_strip), len(load) // _FEWEST_JOINED), 1)
    inner = load.searchsorted(load[-1] * np.arange(1, count) / count)
    return [slice(*pair) for pair in pairwise(np.unique([0, *inner, len(load)]).tolist())]


def _data_sets(entries: Sequence[ReportedResult]) -> dict[str, dict[int, FittedExperiment]]:
    """By name, each result's fit by its number. Other data under the same name go apart."""
    found: dict[str, dict[int, FittedExperiment]] = {}
    for index, entry in enumerate(entries):
        for name in entry.resonance_experiments:
            own = entry.experiment(name)
            first = next(iter(found.get(name, {}).values()), own)
            is_same = all(
                map(np.array_equal, (own.measured, own.energy), (first.measured, first.energy))
            )
            found.setdefault(name if is_same else f"{name} ({entry.label})", {})[index] = own
    return found


def _plot(
    name: str,
    fits: Mapping[int, FittedExperiment],
    strips: Sequence[slice],
    entries: Sequence[ReportedResult],
) -> Plot:
    data, pitch = next(iter(fits.values())), _STRIP + _RESIDUALS + _BELOW
    figure = style.fixed_figure(style.WIDE, pitch * len(strips) + 0.1)
    keys: dict[str, Handle] = {name: Line2D([], [], color=_DOTS, marker=".", linestyle="")}
    keys |= {naming("fit", entries[i], entries): Line2D([], [], **style.line(i)) for i in fits}
    style.legend(figure, keys)
    inch, label = 1 / figure.get_figheight(), data.observable[:1].upper() + data.observable[1:]
    for place, strip in enumerate(strips):
        bottom = (len(strips) - 1 - place) * pitch + _BELOW
        below = figure.add_axes((0.09, bottom * inch, 0.89, _RESIDUALS * inch))
        above = figure.add_axes(
            (0.09, (bottom + _RESIDUALS) * inch, 0.89, _STRIP * inch), sharex=below
        )
        _draw_strip(above, fits, strip)
        _draw_residuals(below, fits, strip)
        above.set_ylabel(style.short(label, 22) + (f" ({data.unit})" if data.unit else ""))
        above.tick_params(axis="x", which="both", labelbottom=False, bottom=False)
        style.energy_axis(below, data.energy_low[strip].min(), data.energy_high[strip].max())
    caption = (
        f"Measured {data.observable} of {name}, and the calculated value of each point at the "
        "posterior mean, with the broadening, normalisation and background. Below are the "
        "residuals, over their uncertainties; the band is ±2."
    )
    if data.scatter is not None:
        caption += " Those uncertainties include the unrecognized scatter."
    if any(each.stop - each.start > _MOST_BARS for each in strips):
        caption += " Where there are pale residuals of single points, a dark one is the sum of k"
        caption += " neighbours over √k."
    if data.excluded is not None:
        caption += " Crosses are excluded points."
    return Plot(f"data-{name}", figure, caption)


def _draw_strip(axes: Axes, fits: Mapping[int, FittedExperiment], strip: slice) -> None:
    data = next(iter(fits.values()))
    energy, value, error = data.energy[strip], data.measured[strip], data.uncertainty[strip]
    if len(energy) <= _MOST_BARS:
        points = Points(data.energy_low[strip], data.energy_high[strip], value, error)
        points.draw(axes, _DOTS, "o")
    else:
        _dots(axes, energy, value, _DOTS)
    for index, fit in fits.items():
        if len(energy) < _FEWEST_JOINED:
            axes.plot(energy, fit.calculated[strip], "_", ms=7, mew=1.2, color=style.colour(index))
        else:
            axes.plot(*fit_line(energy, fit.calculated[strip]), **style.line(index), linewidth=0.7)
    # Points that say next to nothing, as under a filter's black resonance, must not set the scale.
    calculated = np.concatenate([fit.calculated[strip] for fit in fits.values()])
    sound = value[error <= _WILD * np.median(error)]
    low, high = (sound.min(), sound.max()) if len(value) > _MOST_BARS else axes.get_ylim()
    low, high = min(low, calculated.min()), max(high, calculated.max())
    if data.observable != "transmission" and low > 0 and high > 100 * low:
        axes.set_ylim(low / 1.5, high * 1.5)
        style.logarithmic_y(axes)
    else:
        axes.set_ylim(low - 0.06 * (high - low), high + 0.06 * (high - low))
    if data.excluded is not None:
        left = data.excluded[:: math.ceil(len(data.excluded) / _MOST_BARS)]
        axes.plot(left[:, :2].mean(axis=1), left[:, 2], "x", ms=2, color=_DOTS, rasterized=True)


def _dots(axes: Axes, energy: Array, value: Array, colour: str) -> None:
    size = 2.2 if len(energy) < POINTS_PER_STRIP / 2 else 1.5
    axes.plot(energy, value, ".", ms=size, mew=0, color=colour, rasterized=True, antialiased=False)


def fit_line(energy: Array, calculated: Array) -> tuple[Array, Array]:
    """The vertices of a line that keeps every peak and dip, with NaN at each gap in the data."""
    steps = np.diff(energy)
    beside = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
    gaps = np.flatnonzero(steps > _GAP * beside) + 1
    kept = np.unique(np.concatenate([_extremes(calculated), gaps - 1, gaps]))
    breaks = kept.searchsorted(gaps)
    return np.insert(energy[kept], breaks, np.nan), np.insert(calculated[kept], breaks, np.nan)


def _extremes(values: Array) -> IntArray:
    """The places of the ends, and of the highest and the lowest in each of up to COLUMNS runs."""
    size = math.ceil(len(values) / COLUMNS)
    runs = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    places = size * np.arange(len(runs)) + np.array([runs.argmin(axis=1), runs.argmax(axis=1)])
    return np.append(places, [0, len(values) - 1])


def _draw_residuals(axes: Axes, fits: Mapping[int, FittedExperiment], strip: slice) -> None:
    reach = 3.9
    for index, data in fits.items():
        error = Points.of(data, data.measured).error[strip]
        energy, residuals = data.energy[strip], (data.measured - data.calculated)[strip] / error
        if len(energy) > _MOST_BARS:
            _dots(axes, energy, residuals, "#C4C4C4")
            reach = max(reach, 1.1 * np.abs(residuals).max())
            merged = Points(energy, energy, residuals, np.ones(len(energy))).merged()
            energy, residuals = (merged.low + merged.high) / 2, merged.value / merged.error
        axes.plot(energy, residuals, **style.dot(index, 1.5))
        reach = max(reach, 1.1 * np.abs(residuals).max())
    axes.axhspan(-2, 2, color="#EFEFEF", linewidth=0, zorder=0)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(ylim=(-reach, reach), ylabel="Residual")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, symmetric=True, prune="both"))
