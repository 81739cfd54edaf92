"""The fit's cross sections and uncertainties beside those of other evaluations."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bmcfit.arrays import Array, BoolArray
from bmcfit.results.report import style
from bmcfit.results.report.comparison import GroupValues, LibraryComparison
from bmcfit.results.report.style import Handle, Plot

_Look: TypeAlias = dict[str, Any]
_FIT_BAND = "#BBBBBB"
_COLOURS = [colour for colour in style.COLOURS if colour != "#000000"]
_MOST_BANDS = 3
"""More would hide one another."""
_WIDEST_RATIO = 3.0
_SMALL = 0.02
"""Of a cross section's largest value. Near a threshold, a ratio must not set the scale."""


def library_plot(comparison: LibraryComparison, every_name: Sequence[str]) -> Plot:
    """A library has the same line in each figure, by its place in `every_name`."""
    bounds, fit, libraries = comparison.curves
    has_levels = comparison.temperature is not None
    is_steps = comparison.curves is comparison.table or has_levels
    energy = bounds.repeat(2)[1:-1] if is_steps else np.sqrt(bounds[:-1] * bounds[1:])

    def placed(values: Array) -> Array:
        return values.repeat(2) if is_steps else values

    def draw(axes: Axes, values: GroupValues, look: _Look, band: _Look) -> None:
        mean, std = placed(values.mean), placed(values.std)
        axes.plot(energy, mean, **look)
        if band:
            axes.fill_between(energy, mean - std, mean + std, linewidth=0, **band)

    figure = Figure((style.WIDE, 5.0))
    above, middle, below = figure.subplots(3, sharex=True, height_ratios=(4, 4, 3))
    has_bands = len([1 for e in libraries.values() if np.isfinite(e.std).any()]) <= _MOST_BANDS
    black: _Look = {"color": "black", "linewidth": 0.8}
    curves: list[tuple[str, GroupValues, _Look, _Look]]
    curves = [("the fit", fit, black, {"color": _FIT_BAND})]
    for name, values in libraries.items():
        index = every_name.index(name)
        colour = _COLOURS[index % len(_COLOURS)]
        look: _Look = style.line(index) | {"color": colour, "linewidth": 1.2}
        is_shaded = has_bands and np.isfinite(values.std).any()
        curves.append((name, values, look, {"color": colour, "alpha": 0.15} if is_shaded else {}))
    handles: dict[str, Handle] = {}
    for name, values, look, band in curves:
        if np.isfinite(values.mean).any():
            draw(above, values, look, band if values is fit else {})
            draw(middle, values.over(fit.mean), look, band)
            below.plot(energy, placed(100 * values.over(values.mean).std), **look)
            key = Line2D([], [], **look)
            handles[name] = (Patch(linewidth=0, **band), key) if band else key

    is_steep = has_levels or comparison.reaction in ("capture", "fission", "absorption")
    if above.dataLim.y0 > 0 and is_steep:
        style.logarithmic_y(above)
    counts = fit.mean > (0 if has_levels else _SMALL * fit.mean.max())
    _limit_scales(middle, below, counts, [values for _, values, _, _ in curves], has_bands)
    above.set_ylabel("Cross section (b)")
    above.set_title(style.short(comparison.title, 60), loc="left", y=1)
    middle.set_ylabel("Ratio to the fit")
    below.set_ylabel("Uncertainty (%)")
    style.energy_axis(below, bounds[0], bounds[-1])
    figure.align_ylabels()
    style.legend(figure, handles)
    caption = f"{comparison.title} in the fit and in other evaluations, infinitely dilute and"
    caption += f" averaged over {len(fit.mean)} groups"
    caption += f" at {comparison.temperature:g} K" if has_levels else ""
    caption += ". Bands hold one standard deviation"
    caption += "." if has_bands else ", and the libraries' are too many to shade."
    caption += " The bottom panel gives each one's own, relative to its cross section."
    return Plot(f"libraries-{comparison.title}", figure, caption)


def _limit_scales(
    ratios: Axes, spreads: Axes, counts: BoolArray, every: Sequence[GroupValues], has_bands: bool
) -> None:
    """To what those groups need that `counts` marks. The first of `every` is the fit."""
    fit = every[0]
    ends, largest = [np.ones(1)], [np.zeros(1)]
    for values in every:
        ratio, std = (each[counts] for each in values.over(fit.mean)[:2])
        ends += [ratio, ratio - std, ratio + std] if has_bands or values is fit else [ratio]
        largest.append(100 * values.over(values.mean).std[counts])
    reached = np.concatenate(ends).clip(0, _WIDEST_RATIO)
    low, high = np.nanmin(reached), np.nanmax(reached)
    margin = 0.08 * (high - low) or 0.01
    ratios.set_ylim(low - margin, high + margin)
    spreads.set_ylim(0, 1.1 * np.nanmax(np.concatenate(largest)) or 1)
