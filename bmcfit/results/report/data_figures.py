"""The data against the prior and posterior bands, and the residuals."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import compress
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bmcfit.arrays import Array
from bmcfit.experiments.data.measurement import Binning
from bmcfit.results.record import FittedExperiment
from bmcfit.results.report import style
from bmcfit.results.report.bands import Band
from bmcfit.results.report.entry import ReportedResult, naming, stands_out
from bmcfit.results.report.style import Handle, Plot

MOST_POINTS = 200
MOST_CHANNELS = 5000
PANELS_PER_FIGURE = 12
MOST_PANELS = 60
"""Of data, and of residuals. More would take minutes to draw, and nobody would read them."""
SETS_PER_FIGURE, MOST_FIGURES = 12, 8
"""The experiments on one observable are divided among figures, so as not to hide one another."""
_MOST_KEYS = len(style.COLOURS) * len(style.MARKERS)
_PANEL_HEIGHT = 1.55
_SCATTER = "the resonance scatter and the unrecognized scatter, where the fit has them"


def _stride(points: Array) -> int:
    """How many points each one that is drawn stands for."""
    return math.ceil(len(points) / MOST_POINTS)


class Points(NamedTuple):
    """Values with error bars, at energies or across bins."""

    low: Array
    high: Array
    value: Array
    error: Array
    statistical: Array | None = None
    """The part of `error` that is stated, if that is not all of it."""

    @classmethod
    def of(cls, data: FittedExperiment, value: Array, scale: Array | float = 1.0) -> "Points":
        """With all that scatters the points, times `scale`."""
        low, high, stated = data.energy_low, data.energy_high, scale * data.uncertainty
        if data.scatter is None:
            return cls(low, high, value, stated)
        return cls(low, high, value, np.hypot(stated, scale * data.scatter), stated)

    def merged(self) -> "Points":
        """At most MOST_POINTS, by weighted means of neighbours."""
        size = _stride(self.value)
        if size == 1:
            return self
        starts, weight = np.arange(0, len(self.value), size), self.error**-2
        total = np.add.reduceat(weight, starts)
        mean = np.add.reduceat(weight * self.value, starts) / total
        stated = None
        if self.statistical is not None:
            stated = np.add.reduceat((weight * self.statistical) ** 2, starts) ** 0.5 / total
        high = np.maximum.reduceat(self.high, starts)
        return Points(self.low[starts], high, mean, total**-0.5, stated)

    def draw(self, axes: Axes, colour: str, marker: str) -> Line2D:
        """One broken line holds all the bars, which draws far faster than `errorbar`."""
        middle, gap = (self.low + self.high) / 2, np.full_like(self.value, np.nan)
        error = self.error
        if self.statistical is not None:
            y = np.column_stack([self.value - error, self.value + error, gap]).ravel()
            # Not plotted, so that the scatter of a few narrow bins does not set the scale.
            pale = Line2D(middle.repeat(3), y, color=colour, linewidth=1.2, alpha=0.25, zorder=1.8)
            axes.add_artist(pale).set_in_layout(False)
            error = self.statistical
        below, above = self.value - error, self.value + error
        x = np.column_stack([middle, middle, gap, self.low, self.high, gap]).ravel()
        y = np.column_stack([below, above, gap, self.value, self.value, gap]).ravel()
        axes.plot(x, y, color=colour, linewidth=0.5)
        size = 3 if len(middle) <= 60 else 2
        return axes.plot(middle, self.value, marker, ms=size, color=colour, mfc="white")[0]


def _placed(data: FittedExperiment) -> FittedExperiment:
    """The experiment, with its points' numbers for energies if it has none."""
    if data.axis:
        return data
    numbers = np.arange(1.0, len(data.energy) + 1)
    return data._replace(energy=numbers, energy_low=numbers, energy_high=numbers, excluded=None)


def _x_axis(axes: Axes, experiments: Sequence[FittedExperiment]) -> None:
    first = experiments[0]
    if first.axis:
        low = min(each.energy_low.min() for each in experiments)
        high = max(each.energy_high.max() for each in experiments)
        style.energy_axis(axes, low, high, first.axis)
    else:
        count = len(first.energy)
        ticks = np.unique(np.linspace(1, count, 5).round())
        axes.set(xticks=ticks, xlim=(0.5, count + 0.5), xlabel="Point")


def data_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot | str]:
    titles = list(dict.fromkeys(title for entry in entries for title in entry.panels))
    # Cross sections come before the samples, each of which has a figure to itself.
    bands = ((title, panel.band) for entry in entries for title, panel in entry.panels.items())
    curves = {title for title, band in bands if band and band.continuous}
    titles.sort(key=lambda title: title not in curves)
    if len(titles) > MOST_PANELS:
        yield f"<p>These are the first {MOST_PANELS} of {len(titles):,} observables.</p>"
    for title in titles[:MOST_PANELS]:
        every = _experiments(title, entries)
        count = min(math.ceil(len(every) / SETS_PER_FIGURE), MOST_FIGURES)
        for number, names in enumerate(np.array_split(np.array([*every], object), count), 1):
            plot = _data_plot(title, entries, every, names.tolist())
            if count > 1:
                caption = f"{plot.caption} This is part {number} of {count} of these experiments."
                plot = Plot(f"{plot.name}-{number}", plot.figure, caption)
            yield plot


def _experiments(title: str, entries: Sequence[ReportedResult]) -> dict[str, FittedExperiment]:
    """Each experiment once, unless two results have different data under one name."""
    found: dict[str, FittedExperiment] = {}
    for entry in entries:
        for name in entry.panels[title].experiments if title in entry.panels else ():
            experiment = entry.experiment(name)
            if not np.array_equal(found.setdefault(name, experiment).measured, experiment.measured):
                found[f"{name} ({entry.label})"] = experiment
    return found


def _binnings(
    title: str, entries: Sequence[ReportedResult], drawn: Mapping[str, FittedExperiment]
) -> dict[str, Binning]:
    """Of those that are drawn, under the names that `_experiments` gives them."""
    return {
        label: binning
        for entry in entries
        for name, binning in (entry.panels[title].binnings if title in entry.panels else {}).items()
        for label in (name, f"{name} ({entry.label})")
        if label in drawn and np.array_equal(drawn[label].measured, entry.experiment(name).measured)
    }


def _data_plot(
    title: str,
    entries: Sequence[ReportedResult],
    every: Mapping[str, FittedExperiment],
    shown: Sequence[str],
) -> Plot:
    """The `shown` experiments, on axes that suit `every` one of this observable."""
    experiments = {name: every[name] for name in shown}
    panels = [(index, entry.panels.get(title)) for index, entry in enumerate(entries)]
    bands = {index: panel.band for index, panel in panels if panel and panel.band}
    binnings = _binnings(title, entries, experiments)
    first = next(iter(bands.values()), None)
    reference = first if first and first.continuous and (first.posterior[1] > 0).all() else None
    few = sum(len(each.energy) for each in every.values()) <= 5
    figure = Figure((style.NARROW if few else style.WIDE, 4.0 if reference else 2.8))
    rows = (
        figure.subplots(2, sharex=True, height_ratios=(3, 2)) if reference else [figure.subplots()]
    )
    handles: dict[str, Handle] = {}
    for axes, divisor in zip(rows, (None, reference), strict=False):
        handles = _draw_bands(axes, entries, bands, divisor)
        for index, (name, stored) in enumerate(experiments.items(), len(entries)):
            experiment = _placed(stored)
            key = _draw_experiment(axes, experiment, index, divisor, binnings.get(name))
            if len(experiments) <= _MOST_KEYS:
                handles[name] = key
            if not (first and first.prior is not None):
                step = _stride(experiment.energy)
                x, y = experiment.energy[::step], experiment.calculated[::step]
                axes.plot(x, y, "_-", color=style.colour(index), linewidth=0.7)
        if divisor is None and _is_logarithmic(every.values()):
            style.logarithmic_y(axes)
        _draw_prior(axes, first, divisor)
    for index, (name, stored) in enumerate(experiments.items(), len(entries)):
        if name in binnings:
            _draw_channels(rows[0], binnings[name], stored.excluded, style.colour(index))
    unit = next(iter(experiments.values())).unit
    quantity = title.removesuffix(f" ({next(iter(experiments))})")
    label = style.short(quantity[:1].upper() + quantity[1:], 40)
    rows[0].set_ylabel(f"{label} ({unit})" if unit else label)
    if reference:
        rows[1].set_ylabel("Deviation (%)")
        figure.align_ylabels()
    _x_axis(rows[-1], list(every.values()))
    if first and first.prior is not None:
        handles = {"prior": Patch(color=style.GREY), **handles}
    if handles:
        style.legend(figure, handles)
    caption = _caption(title, first, list(experiments.values()), is_split=len(rows) > 1)
    if binnings:
        caption += f" The points of {', '.join(binnings)} are means over their bins, and the pale"
        caption += " dots are the channels, as far as they lie within the frame."
    return Plot(f"data-{title}", figure, caption)


def _is_logarithmic(experiments: Iterable[FittedExperiment]) -> bool:
    """Capture falls steeply with energy. A point that is not positive would be lost."""
    return all(each.observable == "capture" and (each.measured > 0).all() for each in experiments)


def _caption(
    title: str, band: Band | None, experiments: Sequence[FittedExperiment], is_split: bool
) -> str:
    caption = f"Measured {title}, as given, with their statistical uncertainties."
    if any(each.scatter is not None for each in experiments):
        caption += f" The pale bars add {_SCATTER}."
    if band and band.prior is not None:
        caption += " The bands hold 68% of the prior and of the posterior, before any experiment's"
        caption += " normalisation or background."
        if is_split:
            caption += " Below, all are shown as deviations from the posterior median."
    else:
        caption += " Lines are the calculated values at the posterior mean."
        if band:
            caption += " Boxes hold 68% of the stored predictions."
    if any(each.excluded is not None for each in experiments):
        caption += " Crosses are excluded points."
    return caption + _note_on_merging(experiments)


def _note_on_merging(experiments: Iterable[FittedExperiment]) -> str:
    if all(len(each.measured) <= MOST_POINTS for each in experiments):
        return ""
    return f" Where an experiment has over {MOST_POINTS} points, neighbours are averaged."


def _relative(values: Array, low: Array, high: Array, divisor: Band | None) -> Array:
    """Values as they are, or as percent above the divisor's median, averaged over each bin."""
    if divisor is None:
        return values
    return 100 * (values / _average(divisor, low, high) - 1)


def _average(band: Band, low: Array, high: Array) -> Array:
    """A curve's median over bins; NaN beyond its ends."""
    # The midpoint rule on eight parts of each bin, with the curve straight in log-log.
    energies = np.log(np.linspace(low, high, 17)[1::2])
    curve = np.interp(energies, np.log(band.energy_low), np.log(band.posterior[1]))
    inside = (low >= band.energy_low[0] * 0.999) & (high <= band.energy_low[-1] * 1.001)
    return np.where(inside, np.exp(curve).mean(axis=0), np.nan)


def _draw_experiment(
    axes: Axes, data: FittedExperiment, index: int, divisor: Band | None, binning: Binning | None
) -> Line2D:
    colour, marker = style.colour(index), style.MARKERS[index % len(style.MARKERS)]
    low, high = data.energy_low, data.energy_high
    points = Points.of(data, data.measured)
    if divisor is not None:
        reference = _average(divisor, low, high)
        if binning:
            # The channels may cover a bin only in part.
            parts = binning.parts
            shares = parts.share * _average(divisor, parts.low, parts.high)
            reference = np.add.reduceat(shares, parts.starts[:-1])
        points = Points.of(data, 100 * (data.measured / reference - 1), 100 / reference)
    if data.excluded is not None and not binning:
        low, high, value = data.excluded[:: _stride(data.excluded)].T
        axes.plot((low + high) / 2, _relative(value, low, high, divisor), "x", color=colour)
    return points.merged().draw(axes, colour, marker)


def _draw_channels(axes: Axes, binning: Binning, excluded: Array | None, colour: str) -> None:
    """Last, so that their scatter does not set the scale."""
    raw, limits = binning.channels, axes.get_ylim()
    step = math.ceil(len(raw.value) / MOST_CHANNELS)
    energy, value = (raw.energy_low + raw.energy_high)[::step] / 2, raw.value[::step]
    axes.plot(energy, value, ".", ms=3, mew=0, color=colour, alpha=0.3, zorder=1.6, rasterized=True)
    if excluded is not None:
        low, high, value = excluded[:: _stride(excluded)].T
        axes.plot((low + high) / 2, value, "x", ms=2, color=colour, alpha=0.5, zorder=1.6)
    axes.set_ylim(limits)


def _fill(axes: Axes, band: Band, levels: Array, colour: str, alpha: float, depth: float) -> None:
    low, high = band.energy_low, band.energy_high
    if band.continuous and len(low) > 1:
        axes.fill_between(low, levels[0], levels[2], color=colour, alpha=alpha, lw=0, zorder=depth)
        return
    # A point is given a sliver of width.
    margin = np.where(low == high, 1 + 0.01 * np.log(high.max() / low.min() * 1.1), 1.0)
    gap = np.full_like(low, np.nan)
    x = np.column_stack([low / margin, high * margin, gap]).ravel()
    below, above = (np.repeat(level, 3) for level in levels[::2])
    axes.fill_between(x, below, above, color=colour, alpha=alpha, lw=0.5, zorder=depth)


def _draw_bands(
    axes: Axes, entries: Sequence[ReportedResult], bands: dict[int, Band], divisor: Band | None
) -> dict[str, Handle]:
    handles: dict[str, Handle] = {}
    for index, band in bands.items():
        colour, energy = style.colour(index), band.energy_low
        levels = _relative(band.posterior, energy, band.energy_high, divisor)
        is_curve = band.continuous and len(energy) > 1
        key: tuple[Artist, ...] = ()
        if is_curve and handles:
            axes.plot(energy, levels[::2].T, **style.line(index), linewidth=0.6)
        else:
            _fill(axes, band, levels, colour, 0.3, 1.5)
            key += (Patch(color=colour, alpha=0.3, linewidth=0),)
        if is_curve:
            key += tuple(axes.plot(energy, levels[1], **style.line(index), zorder=2.5))
        handles[naming("posterior", entries[index], entries)] = key
    return handles


def _draw_prior(axes: Axes, band: Band | None, divisor: Band | None) -> None:
    """Last, so that a prior far wider than the data does not set the scale."""
    if band is None or band.prior is None:
        return
    bottom, top = axes.get_ylim()
    levels = _relative(band.prior, band.energy_low, band.energy_high, divisor)
    _fill(axes, band, levels, style.GREY, 1, 0.5)
    lowest, highest = axes.get_ylim()
    if axes.get_yscale() == "log":
        factor = (top / bottom) ** 0.125
        axes.set_ylim(max(lowest, bottom / factor), min(highest, top * factor))
    else:
        room = (top - bottom) / 4
        axes.set_ylim(max(lowest, bottom - room), min(highest, top + room))


def residual_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot | str]:
    found = {name: each for entry in entries for name, each in entry.result.experiments.items()}
    names = list(found)
    if len(names) > MOST_PANELS:
        yield (
            f"<p>These are {MOST_PANELS} of the experiments: first those that stand out from the "
            "rest, and then those with the largest χ²/n.</p>"
        )
        far = {n for e in entries for n in compress(e.result.experiments, stands_out(e.result))}
        misfit = {name: each.chi2 / len(each.measured) for name, each in found.items()}
        names = nlargest(MOST_PANELS, found, lambda name: (name in far, misfit[name]))
    for start in range(0, len(names), PANELS_PER_FIGURE):
        shown = names[start : start + PANELS_PER_FIGURE]
        columns = 1 if len(shown) == 1 else 2 if len(shown) in (2, 4) else 3
        rows = math.ceil(len(shown) / columns)
        height = _PANEL_HEIGHT * rows
        figure = style.fixed_figure(style.WIDE, height)
        if len(entries) > 1:
            marks = {each.label: Line2D([], [], **style.dot(n)) for n, each in enumerate(entries)}
            style.legend(figure, marks)
        inch = 1 / figure.get_figheight()
        grid = figure.add_gridspec(rows, columns, wspace=0.08 * columns)
        grid.update(left=0.085, right=0.98, bottom=0.42 * inch, top=(height - 0.23) * inch)
        grid.update(hspace=0.65 / (_PANEL_HEIGHT - 0.65))
        for place, name in enumerate(shown):
            _draw_residuals(figure.add_subplot(grid[place]), name, entries)
        figure.supylabel("Residual / uncertainty", x=0.005, fontsize=8)
        caption = (
            "Measured less calculated at the posterior mean, over the statistical uncertainty; the "
            "bands are ±1 and ±2. A marginalised or fixed normalisation stays at its prior mean, "
            "so it can leave a whole experiment to one side."
        )
        drawn = [e.experiment(n) for e in entries for n in shown if n in e.result.experiments]
        if any(each.scatter is not None for each in drawn):
            caption += f" Here the uncertainty includes {_SCATTER}."
        if any(e.result.unrecognized or e.result.defect for e in entries):
            caption += " An unrecognized normalisation or shape is left in the residuals, and a "
            caption += "defect is not. χ² allows for both, so it is not the sum of their squares."
        page = f"-{start // PANELS_PER_FIGURE + 1}" if len(names) > PANELS_PER_FIGURE else ""
        yield Plot(f"residuals{page}", figure, caption + _note_on_merging(drawn))


def _draw_residuals(axes: Axes, name: str, entries: Sequence[ReportedResult]) -> None:
    found = {n: e.experiment(name) for n, e in enumerate(entries) if name in e.result.experiments}
    reach = 3.0
    for index, data in found.items():
        place = _placed(data).energy
        points = Points.of(data, data.measured - data.calculated)
        points = points._replace(low=place, high=place).merged()
        residuals = points.value / points.error
        size = 2.5 if len(residuals) <= 60 else 1.5
        axes.plot((points.low + points.high) / 2, residuals, **style.dot(index, size))
        reach = max(reach, 1.1 * np.abs(residuals).max())
    for level, shade in ((2, "#F0F0F0"), (1, style.GREY)):
        axes.axhspan(-level, level, color=shade, linewidth=0, zorder=0)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_ylim(-reach, reach)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, symmetric=True))
    first = next(iter(found.values()))
    _x_axis(axes, list(found.values()))
    axes.minorticks_off()
    fit = f"  χ²/n = {first.chi2:z.1f}/{len(first.energy)}" if len(entries) == 1 else ""
    axes.set_title(style.short(name, 20 if fit else 34) + fit, loc="left", y=1, size=6.5)
