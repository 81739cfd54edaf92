"""Correlation maps, and the uncertainties of the predicted cross sections."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bmcfit.arrays import Array
from bmcfit.inference.moments import correlation
from bmcfit.results import text
from bmcfit.results.levels import most_correlated
from bmcfit.results.record import Result
from bmcfit.results.report import style
from bmcfit.results.report.entry import ReportedResult, naming
from bmcfit.results.report.style import Handle, Plot

_MOST_LABELS = 48
_MOST_NUMBERS = 12
_MOST_JOINT = 24


class Map(NamedTuple):
    """A correlation matrix to draw."""

    name: str
    caption: str
    covariance: Array
    labels: Sequence[str]
    breaks: Sequence[int]
    """Where one kind of quantity ends and the next starts."""


def correlation_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    for entry in entries:
        for each in _maps(entry.result):
            if len(each.labels) > 1:
                caption = naming(each.caption, entry, entries, ", in ")
                yield Plot(naming(each.name, entry, entries, "-"), _draw_map(each), f"{caption}.")


def _maps(result: Result) -> Iterator[Map]:
    names, n = (*result.parameters.names, *result.nuisance.names), len(result.parameters.names)
    if result.treatment != "fix" and n < len(names) <= _MOST_JOINT:
        caption = "Correlations of the parameters, and then of the nuisance parameters"
        yield Map("correlation", caption, result.joint.covariance, names, [n])
    else:
        caption = "Correlations of the parameters"
        yield Map("correlation", caption, result.posterior.covariance, names[:n], [])
    if result.has_levels and n > _MOST_LABELS:
        rows = most_correlated(result, _MOST_JOINT)
        caption = f"The {len(rows)} parameters that are most strongly correlated with another"
        matrix = result.posterior.covariance[np.ix_(rows, rows)]
        yield Map("correlation-strongest", caption, matrix, [names[row] for row in rows], [])
    if sections := result.cross_sections:
        labels = [f"{name}, {_energy(e)}" for name, each in sections.items() for e in each.energy]
        ends = np.cumsum([len(each.energy) for each in sections.values()])[:-1].tolist()
        caption = "Correlations of the cross sections"
        yield Map("correlation-pointwise", caption, result.pointwise_covariance, labels, ends)
    if groups := result.multigroup:
        spans = [f"{_energy(a)}–{_energy(b)}" for a, b in pairwise(groups.bounds)]
        labels = [f"{name}, {span}" for name in groups.reactions for span in spans]
        ends = list(range(len(spans), len(labels), len(spans)))
        caption = "Correlations of the group cross sections"
        yield Map("correlation-multigroup", caption, groups.covariance, labels, ends)
    if found := result.integral_quantities:
        labels = [label.partition(" from ")[0] for label in text.integral_labels(found)]
        caption = "Correlations of the thermal values and resonance integrals"
        yield Map("correlation-integrals", caption, found.covariance, labels, [])


def _energy(energy: float) -> str:
    return text.energy(float(f"{energy:.4g}"))


def _draw_map(shown: Map) -> Figure:
    matrix, count = correlation(shown.covariance), len(shown.labels)
    ticks = range(0, count, math.ceil(count / _MOST_LABELS))
    labels = [style.short(shown.labels[tick], 32) for tick in ticks]
    margin = 0.056 * max(map(len, labels))  # inches, as are the sizes below
    side = min(max(0.33 * count, 2.0), 4.8, style.WIDE - margin - 0.9)
    figure = Figure((side + margin + 0.9, side + 0.75 * margin + 0.3))
    axes = figure.subplots()
    edges = np.arange(count + 1) - 0.5
    mesh = axes.pcolormesh(
        edges, edges, matrix, cmap="RdBu_r", vmin=-1, vmax=1, rasterized=count > 16
    )
    axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, labels)
    axes.set(ylim=(edges[-1], edges[0]), aspect="equal")
    axes.tick_params(length=0, labelsize=7 if len(ticks) <= 32 else 6)
    for edge in edges[list(shown.breaks)]:
        axes.axhline(edge, color="black", linewidth=0.6)
        axes.axvline(edge, color="black", linewidth=0.6)
    if count <= _MOST_NUMBERS:
        _write_numbers(axes, matrix)
    bar = axes.inset_axes((1 + 0.1 / side, 0, 0.12 / side, 1))
    figure.colorbar(mesh, cax=bar, label="Correlation", ticks=[-1, -0.5, 0, 0.5, 1])
    return figure


def _write_numbers(axes: Axes, matrix: Array) -> None:
    for column, row in combinations(range(len(matrix)), 2):
        value = matrix[row, column]
        label, colour = f"{value:z.2f}".replace("-", "−"), "white" if abs(value) > 0.6 else "black"
        axes.text(
            column, row, label, ha="center", va="center", size=6, color=colour, in_layout=False
        )


class PredictedCurve(NamedTuple):
    """A predicted cross section. Its points are not joined if they are few, or among resonances."""

    reaction: str
    energy: Array
    mean: Array
    std: Array
    joined: bool

    def draw(self, above: Axes, below: Axes, index: int, shade: float) -> Handle:
        energy, mean, std, colour = self.energy, self.mean, self.std, style.colour(index)
        if self.joined:
            above.fill_between(energy, mean - std, mean + std, color=colour, alpha=shade, lw=0)
        else:
            above.vlines(energy, mean - std, mean + std, color=colour, linewidth=0.7)
        look = style.line(index) if self.joined else style.dot(index)
        below.plot(energy, 100 * std / np.where(mean > 0, mean, np.nan), **look)
        return above.plot(energy, mean, **look)[0]


def _curves(result: Result, moments: Array) -> Iterator[PredictedCurve]:
    """`moments` (2, k) are the means and stds of the pointwise values, and then of the groups."""
    for reaction, each in result.cross_sections.items():
        order = np.argsort(each.energy)
        mean, std = moments[:, order]
        joined = len(order) > 12 and not result.has_levels
        yield PredictedCurve(reaction, each.energy[order], mean, std, joined)
        moments = moments[:, len(order) :]
    if groups := result.multigroup:
        steps = groups.bounds.repeat(2)[1:-1]
        parts = np.split(
            moments[:, : len(groups.mean)].repeat(2, axis=1), len(groups.reactions), axis=1
        )
        for reaction, (mean, std) in zip(groups.reactions, parts, strict=True):
            yield PredictedCurve(reaction, steps, mean, std, joined=True)


def _answers(entries: Sequence[ReportedResult]) -> Iterator[tuple[str, list[PredictedCurve]]]:
    """Each result's predictions by its label. One that stands alone gets those under `fit` too."""
    for label, result, *_ in entries:
        own = np.hstack([np.empty((2, 0)), *((r.mean, r.std) for r in text.predicted(result)[1])])
        yield label if len(entries) > 1 else result.treatment, [*_curves(result, own)]
        if len(entries) == 1 and result.gls_fit_predictions:
            yield "GLS (fit)", [*_curves(result, np.array(result.gls_fit_predictions))]


def prediction_plots(entries: Sequence[ReportedResult]) -> Iterator[Plot]:
    labels, answers = zip(*_answers(entries), strict=True)
    curves = [(index, curve) for index, answer in enumerate(answers) for curve in answer]
    reactions = list(dict.fromkeys(curve.reaction for _, curve in curves))
    has_levels = any(entry.result.has_levels for entry in entries)
    for start in range(0, len(reactions), 3):
        shown = reactions[start : start + 3]
        figure = Figure((style.NARROW if len(shown) == 1 else style.WIDE, 3.2))
        grid = figure.subplots(2, len(shown), sharex="col", squeeze=False)
        handles: dict[str, Handle] = {}
        for (above, below), reaction in zip(grid.T, shown, strict=True):
            own = [(index, curve) for index, curve in curves if curve.reaction == reaction]
            for index, curve in own:
                handles[labels[index]] = curve.draw(above, below, index, 0.3 / len(labels))
            is_steep = reaction.rpartition(".")[2] == "capture" or has_levels
            if is_steep and above.dataLim.y0 > 0:
                style.logarithmic_y(above)
            above.set_title(style.short(reaction), loc="left", y=1)
            below.set_ylim(0, 1.1 * below.get_ylim()[1])
            energies = np.concatenate([curve.energy for _, curve in own])
            style.energy_axis(below, energies.min(), energies.max())
        grid[0, 0].set_ylabel("Cross section (b)")
        grid[1, 0].set_ylabel("Uncertainty (%)")
        figure.align_ylabels()
        if len(labels) > 1:
            style.legend(figure, handles)
        caption = "Predicted cross sections, with one standard deviation. Steps are group averages."
        name = f"predictions-{start // 3 + 1}" if len(reactions) > 3 else "predictions"
        yield Plot(name, figure, caption)
