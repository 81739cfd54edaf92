"""Figures with a row for each parameter: its posterior, its budget and its convergence."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bmcfit.arrays import Array, IntArray, largest, relative
from bmcfit.results.levels import kinds_of, levels_of, other_rows, pulls
from bmcfit.results.record import Result
from bmcfit.results.report import style
from bmcfit.results.report.entry import ReportedResult, naming, parameter_labels
from bmcfit.results.report.style import Handle, Plot

MOST_ROWS = 50
_NAMED_SOURCES = 4
_DATA_SHADES = ("#08519C", "#3182BD", "#6BAED6", "#9ECAE1", "#DEEBF7")
_NUISANCE_SHADES = ("#A63603", "#E6550D", "#FD8D3C", "#FDAE6B", "#FEE6CE")
_UNRECOGNIZED_SHADES = ("#006D2C", "#31A354", "#74C476", "#A1D99B", "#E5F5E0")


def figure_of_rows(rows: int, layers: int = 1) -> Figure:
    return Figure((style.WIDE, 0.75 + rows * max(0.17, 0.08 * layers, 0.6 / rows)))


def _note_on_rows(count: int) -> str:
    return f" Only the first {MOST_ROWS} of {count} are shown." if count > MOST_ROWS else ""


def _rows(result: Result, names: Sequence[str]) -> tuple[Array, list[int]]:
    """Of the `names` that a result has: their rows in the figure, and their indices in it."""
    own = result.parameters.names
    rows = [row for row, name in enumerate(names) if name in own]
    return np.array(rows, dtype=float), [own.index(names[row]) for row in rows]


def pull_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    """Too many parameters for a row each are drawn against their levels' energies."""
    crowded = [e for e in entries if levels_of(e.result) and len(e.result.prior.mean) > MOST_ROWS]
    for entry in crowded:
        caption = naming("Each level's parameters against its energy", entry, entries, ", in ")
        caption += ". On the left, the posterior means and standard deviations are measured from "
        caption += "the prior (grey). On the right is how far the data narrow each prior."
        yield Plot(naming("levels", entry, entries, "-"), _draw_levels(entry.result), caption)
    if len(crowded) < len(entries) or any(other_rows(entry.result) for entry in crowded):
        drawn = {e.label: other_rows(e.result) for e in crowded}
        yield _pull_plot(entries, drawn)


def _draw_levels(result: Result) -> Figure:
    levels, moved = levels_of(result), pulls(result)
    kinds, width = kinds_of(levels), relative(result.posterior.std, result.prior.std)
    figure = Figure((style.WIDE, 0.5 + 1.25 * len(kinds)))
    grid = figure.subplots(len(kinds), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
    # Bound levels have no place on a logarithmic axis.
    energies = np.abs([each.energy for each in levels])
    handles: dict[str, Handle] = {}
    for (left, right), kind in zip(grid, kinds, strict=True):
        left.axhspan(-1, 1, color=style.GREY, linewidth=0)
        for index, label in enumerate(("levels", "bound levels, at |E|")):
            own = [each for each in levels if kind in each.rows and (each.energy < 0) == index]
            if rows := [each.rows[kind] for each in own]:
                x, look = np.abs([each.energy for each in own]), style.dot(index, 1.8)
                ends = moved[rows] - width[rows], moved[rows] + width[rows]
                left.vlines(x, *ends, color=look["color"], linewidth=0.4, alpha=0.4)
                handles[label] = left.plot(x, moved[rows], **look)[0]
                right.plot(x, width[rows], **look)
        left.set_ylabel(f"{kind}: move (prior std)")
        right.set_ylabel("Std / prior std")
        right.set_ylim(min(0.5, 0.7 * right.dataLim.y0) or 1e-6, max(1.3, 1.1 * right.dataLim.y1))
        style.logarithmic_y(right)
    for axes in grid[-1]:
        style.energy_axis(axes, energies.min(), energies.max())
    if len(handles) > 1:
        style.legend(figure, handles)
    figure.align_ylabels()
    return figure


def _pull_plot(entries: Sequence[ReportedResult], only: Mapping[str, Sequence[int]]) -> Plot:
    """`only` has the rows to draw of some results, by their labels."""
    priors: dict[str, tuple[float, float]] = {}
    for label, result, *_ in entries:
        own_names, prior = result.parameters.names, result.prior
        for row in only.get(label, range(len(own_names))):
            priors.setdefault(own_names[row], (prior.mean[row], prior.std[row]))
    names = list(priors)[:MOST_ROWS]
    figure = figure_of_rows(len(names), len(entries))
    axes = figure.subplots()
    handles: dict[str, Handle] = {"prior, ±1 std": Patch(color=style.GREY)}
    axes.axvspan(-1, 1, color=style.GREY, linewidth=0)
    axes.axvline(0, color="white", linewidth=0.8, zorder=1)
    for index, offset in enumerate(style.row_offsets(len(entries))):
        entry, colour = entries[index], style.colour(index)
        rows, own = _rows(entry.result, names)
        mean, std = np.reshape([priors[names[int(row)]] for row in rows], (-1, 2)).T
        distances = (entry.result.posterior.quantiles[own].T - mean) / std
        low_95, low_68, median, high_68, high_95 = distances
        axes.hlines(rows + offset, low_95, high_95, color=colour, linewidth=0.7)
        axes.hlines(rows + offset, low_68, high_68, color=colour, linewidth=2.2)
        dots = axes.plot(median, rows + offset, "o", color=colour, mfc="white", ms=3.5)
        handles[entry.label if len(entries) > 1 else "posterior"] = dots[0]
    style.name_rows(axes, names)
    axes.set_xlabel("Distance from the prior mean, in prior standard deviations")
    style.legend(figure, handles)
    caption = "Posterior medians, with 68% (thick) and 95% (thin) intervals, against the prior"
    caption += " of the first result that has the parameter." if len(entries) > 1 else "."
    return Plot("parameters", figure, caption + _note_on_rows(len(priors)))


def budget_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    for entry in entries:
        if (budget := entry.result.budget) is None:
            continue
        shown, note = _budget_rows(entry.result, len(budget.quantities))
        quantities = [budget.quantities[row] for row in shown]
        figure = figure_of_rows(len(quantities))
        axes = figure.subplots()
        right, left = np.zeros((2, len(quantities)))
        handles: dict[str, Handle] = {}
        for label, shares, colour in _sources(entry.result):
            shares = shares[shown]
            if np.abs(shares).max() > 0.002:
                start = np.where(shares < 0, left, right)
                _bars(axes, start, start + shares, colour)
                right, left = right + shares.clip(min=0), left + shares.clip(max=0)
                handles[label] = Patch(color=colour)
        style.name_rows(axes, quantities, 40)
        axes.set_xlim(left.min(), max(right.max(), 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel("Share of the posterior variance")
        style.legend(figure, handles)
        caption = naming("Where each variance", entry, entries, " in ")
        caption += " comes from: the statistical uncertainties of the data "
        caption += "(blue), the nuisance parameters (orange) and the parameters' priors (grey)."
        if budget.unrecognized is not None:
            caption += " Green is for unrecognized normalisations and shapes, while an unrecognized"
            caption += " scatter counts with its data."
        caption += " The remainder is what no linear effect explains, Monte Carlo noise included."
        name = naming("budget", entry, entries, "-")
        yield Plot(name, figure, caption + note)


def _budget_rows(result: Result, count: int) -> tuple[IntArray, str]:
    """Which of its `count` quantities to show, and what to say of that."""
    if not result.has_levels or count <= MOST_ROWS:
        return np.arange(min(count, MOST_ROWS)), _note_on_rows(count)
    n, half = len(result.parameters.names), MOST_ROWS // 2
    narrowed = largest(
        -relative(result.posterior.std, result.prior.std), max(half, MOST_ROWS + n - count)
    )
    # The integral quantities come last.
    predicted = np.arange(max(n, count - MOST_ROWS + len(narrowed)), count)
    note = f" Of {count} quantities, these are the parameters that the data narrow most"
    return np.append(narrowed, predicted), note + (", and predictions." if len(predicted) else ".")


def _bars(axes: Axes, start: Array, end: Array, colour: str) -> None:
    """A bar in each row, all as one artist."""
    y = (np.arange(len(start))[:, None] + [-0.38, 0.38, np.nan]).ravel()
    axes.fill_betweenx(
        y, start.repeat(3), end.repeat(3), facecolor=colour, edgecolor="white", lw=0.3
    )


def _sources(result: Result) -> Iterator[tuple[str, Array, str]]:
    """The largest sources of each kind by name, and the rest of that kind together."""
    assert result.budget is not None
    budget, unstated = result.budget, [f"{name} unrecognized" for name in result.experiments]
    for names, shares, shades, others in (
        ([f"{n} data" for n in result.experiments], budget.experiments, _DATA_SHADES, "other data"),
        (result.nuisance.names, budget.nuisance, _NUISANCE_SHADES, "other nuisance"),
        (unstated, budget.unrecognized, _UNRECOGNIZED_SHADES, "other unrecognized"),
    ):
        if shares is None:
            continue
        order = np.argsort(-np.abs(shares).sum(axis=0), kind="stable")
        for index, shade in zip(order[:_NAMED_SOURCES], shades, strict=False):
            yield names[index], shares[:, index], shade
        yield others, shares[:, order[_NAMED_SOURCES:]].sum(axis=1), shades[-1]
    if budget.scatter is not None:
        yield "resonance scatter", budget.scatter, "#CC79A7"
    if budget.defect is not None:
        yield "defect", budget.defect, "#6A51A3"
    yield "priors", budget.prior, "#BBBBBB"
    yield "remainder", budget.remainder, "#555555"


def convergence_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    sampled = [
        (index, entry, entry.result.replicates.posterior)
        for index, entry in enumerate(entries)
        if entry.result.replicates and entry.result.replicates.posterior
    ]
    if not sampled:
        return
    every = list(parameter_labels([entry for _, entry, _ in sampled]))
    names = every[:MOST_ROWS]
    figure = figure_of_rows(len(names), len(sampled))
    means, widths = figure.subplots(1, 2)
    handles: dict[str, Handle] = {}
    for (index, entry, replicates), offset in zip(
        sampled, style.row_offsets(len(sampled)), strict=True
    ):
        posterior = entry.result.posterior
        rows, own = _rows(entry.result, names)
        std = np.where(posterior.std > 0, posterior.std, np.nan)[own]
        for axes, deviations, error, scale in (
            (means, replicates.mean[:, own] - posterior.mean[own], posterior.mean_error, std),
            (widths, replicates.std[:, own] - std, posterior.std_error, std / 100),
        ):
            y, colour = rows + offset, style.colour(index)
            x = (deviations / scale).ravel()
            dots = axes.plot(x, np.tile(y, len(deviations)), "|", color=colour, ms=4, alpha=0.6)
            axes.hlines(y, -error[own] / scale, error[own] / scale, color=colour, linewidth=3)
            handles[entry.label] = dots[0]
    style.name_rows(means, names)
    widths.set(ylim=means.get_ylim(), yticks=[])
    means.set_xlabel("Deviation of the mean (posterior std)")
    widths.set_xlabel("Deviation of the standard deviation (%)")
    for axes in (means, widths):
        axes.axvline(0, color="black", linewidth=0.5)
    if len(entries) > 1:
        style.legend(figure, handles)
    caption = (
        "Each tick is one independent replicate's estimate, less the result's. The bars are the "
        "result's own Monte Carlo errors. A tick far from the others points to rare, heavy weights."
    )
    yield Plot("convergence", figure, caption + _note_on_rows(len(every)))
