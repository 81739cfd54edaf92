"""Who disagrees: each experiment's offset, its weight and its influence, and the model's defect."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bmcfit.arrays import IntArray, largest
from bmcfit.inference.misfit import REFUTED
from bmcfit.results.record import FittedDefect, Result
from bmcfit.results.report import style
from bmcfit.results.report.entry import FAR_LEVEL, ReportedResult, naming, stands_out
from bmcfit.results.report.parameter_figures import MOST_ROWS, figure_of_rows
from bmcfit.results.report.style import Handle, Plot

_MOST_COLUMNS = 36
_DEFECTS_PER_FIGURE = 12


def _shown(result: Result) -> IntArray:
    """Of many experiments: those that stand out, and then those that move the answer most."""
    assert result.budget is not None
    without = result.budget.without
    influence = result.budget.weight if without is None else np.abs(without).max(axis=0)
    return largest(np.where(stands_out(result), np.inf, influence), MOST_ROWS)


def experiment_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    for entry in entries:
        result = entry.result
        if result.budget is None or not result.experiments:
            continue
        shown, names = _shown(result), list(result.experiments)
        note = ""
        if len(shown) < len(names):
            note = f" Of {len(names):,} experiments, these stand out or move the answer most."
        names = [names[index] for index in shown]
        for name, figure, caption in (
            _offsets(result, shown, names),
            *_shifts(result, shown, names),
        ):
            label = f"{entry.label}: " if len(entries) > 1 else ""
            yield Plot(naming(name, entry, entries, "-"), figure, label + caption + note)


def _offsets(result: Result, shown: IntArray, names: Sequence[str]) -> Plot:
    panels: list[Callable[[Axes, Result, IntArray], str]] = [_draw_weights]
    if result.validation:
        panels.insert(0, _draw_offsets)
    if result.unrecognized:
        panels.append(_draw_sizes)
    figure = figure_of_rows(len(shown))
    widths = [1 if draw is _draw_weights else 1.6 for draw in panels]
    row = figure.subplots(1, len(panels), width_ratios=widths, squeeze=False)[0]
    sentences = []
    for axes, draw in zip(row, panels, strict=True):
        for index in range(1, len(shown), 2):
            axes.axhspan(index - 0.5, index + 0.5, color="#F3F3F3", linewidth=0, zorder=0)
        sentences.append(draw(axes, result, shown))
        axes.set(ylim=(len(shown) - 0.5, -0.5), yticks=[])
    style.name_rows(row[0], names)
    return Plot("experiments", figure, " ".join(sentences))


def _draw_offsets(axes: Axes, result: Result, shown: IntArray) -> str:
    assert result.validation is not None
    offset, std = (100 * each[shown] for each in result.validation[:2])
    rows, marked = np.arange(len(shown)), stands_out(result)[shown]
    for chosen, look in ((~marked, style.dot(0, 3.5)), (marked, style.dot(1, 2.5))):
        low, high = (offset - std)[chosen], (offset + std)[chosen]
        axes.hlines(rows[chosen], low, high, color=look["color"], linewidth=1)
        axes.plot(offset[chosen], rows[chosen], **look | {"mfc": look["color"]})
    axes.axvline(0, color="black", linewidth=0.5)
    # A set that the rest say little of must not set the scale.
    reach = np.nan_to_num(abs(offset) + np.minimum(std, 3 * np.median(std)), posinf=0).max() or 1
    axes.set(xlim=(-1.1 * reach, 1.1 * reach), xlabel="Offset from the rest (%)")
    return (
        "The offset is how far each experiment lies above what the others and the priors predict "
        f"for it, with one standard deviation. Squares mark over {FAR_LEVEL} of those, or a whole "
        f"set with p < {REFUTED:g}."
    )


def _draw_weights(axes: Axes, result: Result, shown: IntArray) -> str:
    assert result.budget is not None
    axes.barh(range(len(shown)), result.budget.weight[shown], 0.6, color=style.colour(0))
    axes.set_xlabel("Weight")
    return "An experiment's weight is the number of parameters that it determines."


def _draw_sizes(axes: Axes, result: Result, shown: IntArray) -> str:
    handles: dict[str, Handle] = {}
    for index, kind in enumerate(("normalization", "shape", "scatter"), 2):
        sizes = 100 * getattr(result.unrecognized, kind)[shown]
        if len(rows := sizes.nonzero()[0]):
            handles[kind] = axes.plot(sizes[rows], rows, **style.dot(index))[0]
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    axes.set_xlabel("Unrecognized uncertainty (%)")
    if handles:
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderpad": 0}
        axes.legend(handles.values(), handles, ncols=3, columnspacing=0.4, handlelength=1, **place)
    return "The unrecognized uncertainties are those that the likelihood had."


def _shifts(result: Result, shown: IntArray, names: Sequence[str]) -> Iterator[Plot]:
    budget = result.budget
    if budget is None or budget.without is None:
        return
    columns = largest(np.abs(budget.without).max(axis=1), _MOST_COLUMNS)
    shifts = budget.without[np.ix_(columns, shown)].T
    labels = [style.short(budget.quantities[index], 32) for index in columns]
    width = min(style.WIDE, 2.6 + 0.3 * len(labels))  # inches, with the names and the colour bar
    figure = Figure((width, 0.5 + 0.042 * max(map(len, labels)) + max(0.17 * len(shown), 0.9)))
    axes = figure.subplots()
    reach = max(1.0, np.nan_to_num(np.abs(shifts), posinf=0).max())
    edges = (np.arange(count + 1) - 0.5 for count in shifts.shape[::-1])
    mesh = axes.pcolormesh(*edges, shifts, cmap="RdBu_r", vmin=-reach, vmax=reach)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.tick_params(axis="x", length=0)
    style.name_rows(axes, names)
    figure.colorbar(mesh, cax=axes.inset_axes((1.02, 0, 0.15 / width, 1)), label="Shift (std)")
    caption = (
        "How far each quantity would move without each experiment, to first order and in the "
        "standard deviations of the whole fit. Any sizes that were learned are held."
    )
    if len(columns) < len(budget.quantities):
        caption += f" These are the {len(columns)} quantities that move most."
    yield Plot("shifts", figure, caption)


def defect_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    defects = {n: each.result.defect for n, each in enumerate(entries) if each.result.defect}
    reactions = list(dict.fromkeys(name for each in defects.values() for name in each.reactions))
    for start in range(0, len(reactions), _DEFECTS_PER_FIGURE):
        shown = reactions[start : start + _DEFECTS_PER_FIGURE]
        columns = 2 if len(shown) == 4 else min(len(shown), 3)
        rows = math.ceil(len(shown) / columns)
        figure = Figure((style.NARROW if columns == 1 else style.WIDE, 1.9 * rows))
        handles: dict[str, Handle] = {"prior": Patch(color=style.GREY)}
        for place, reaction in enumerate(shown):
            axes = figure.add_subplot(rows, columns, place + 1)
            own = {index: each for index, each in defects.items() if reaction in each.reactions}
            for index, key in _draw_defect(axes, reaction, own).items():
                handles[naming("posterior", entries[index], entries)] = key
            axes.set_ylabel("" if place % columns else "Defect (%)")
        style.legend(figure, handles)
        caption = (
            "The defect of the model, as a fraction of each cross section at the best fit, with "
            "one standard deviation. Where it fills its prior, the data cannot tell it from a "
            "change of the parameters, or there are none."
        )
        page = f"-{start // _DEFECTS_PER_FIGURE + 1}" if len(reactions) > len(shown) else ""
        yield Plot(f"defect{page}", figure, caption)


def _draw_defect(axes: Axes, reaction: str, defects: dict[int, FittedDefect]) -> dict[int, Handle]:
    """Of each result by its number, over the prior of the first."""
    handles: dict[int, Handle] = {}
    for index, defect in defects.items():
        row, colour = defect.reactions.index(reaction), style.colour(index)
        size, curve, std = (
            100 * each[row] for each in (defect.size, defect.curve, defect.curve_std)
        )
        if not handles:
            axes.axhspan(-size, size, color=style.GREY, linewidth=0, zorder=0)
        axes.fill_between(defect.energy, curve - std, curve + std, color=colour, alpha=0.3, lw=0)
        handles[index] = axes.plot(defect.energy, curve, **style.line(index))[0]
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_title(style.short(reaction), loc="left", y=1)
    energies = np.concatenate([defect.energy for defect in defects.values()])
    style.energy_axis(axes, energies.min(), energies.max())
    return handles
