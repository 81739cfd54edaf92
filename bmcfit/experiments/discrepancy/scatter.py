"""The resonance scatter of measured points and of groups, from that of the model's bin averages.

To first order, each is a weighted sum of bin averages: of one bin for a cross section, of two
reactions in it for a ratio, and of many bins for an average over a spectrum.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.errors import InputError
from bmcfit.experiments.design import Groups
from bmcfit.experiments.discrepancy.cells import (
    Windows,
    cell_starts,
    for_uneven_weights,
    is_overlapped,
    windows_of,
)
from bmcfit.experiments.energy.grid_choice import exact_grids
from bmcfit.experiments.energy.quadrature import averages
from bmcfit.experiments.energy.scope import BoundModel, Mixture, NeededEnergies, Scope, Value
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.expression import response
from bmcfit.models.base import Bins, Reaction, Scatter, Shielded

# Limits of time: the work goes as the cube of the bins.
EXACT_BINS = 600
"""Up to so many points times reactions, the covariance between all points is kept."""
MAX_BINS = 4000
_FEWEST_CELLS, _MOST_CELLS = 4, 48
"""Of one experiment, beyond that."""
_MATERIAL = 0.1
"""The scatter of a point, as a share of its statistical variance, that a likelihood notices."""
_SPECTRUM_BINS = 32
_WIDEST_PIECE = 0.1
"""Of a group, in ln E. A weight of 1/E is then flat enough on it to give a variance to 0.1%."""


class SharedScatter(NamedTuple):
    """By experiment. A cell is a run of points, as in `inference/discrepancy/linear.py`."""

    variances: tuple[Array, ...]
    """(points,)"""
    starts: tuple[IntArray, ...]
    """(cells,) each cell's first point."""
    covariance: Array
    """Between the means of all experiments' cells."""
    is_whole: bool
    """False if points that were merged share much of their scatter with other points."""
    values: Array
    """(d,) the variables at which it was found."""


class _Sums(NamedTuple):
    """Some values as weighted sums of bin averages."""

    bins: list[Bins]
    weights: Array
    """(values, all those bins)"""


class _Points(NamedTuple):
    """The n stretches of energy that some points of one sample cover, for r reactions."""

    reactions: Sequence[Reaction | Shielded]
    low: Array
    high: Array
    owner: IntArray
    """(n,) the point that each belongs to."""
    weights: Array
    """(n, r)"""


def scatter_of_data(
    scope: Scope, experiments: Sequence[Experiment], outputs: Array, values: Array
) -> SharedScatter:
    """At the variables `values` (d,), where the model gives `outputs` (K,) on the scope's grids."""
    used = [reaction for each in experiments for reaction in each.observable.reactions]
    scatter, most = _scatter_at(scope.bound, used, values), _most_cells(experiments)
    sums, merged, starts = [], [], []
    for experiment in experiments:
        middles = (experiment.measurement.energy_low + experiment.measurement.energy_high) / 2
        starts.append(cell_starts(middles, most if _can_be_merged(experiment) else len(middles)))
        if experiment.observable.axis == "Energy":
            own, points = _of_points(experiment, starts[-1], scope, outputs, values)
        else:
            own, points = _of_spectra(experiment.frozen(scope, values), scope.bound, values), []
        sums.append(own)
        merged.append(points)
    # The cells come first, since the model's tables for them all then serve for the points too.
    covariance = _covariance(scatter, sums)
    variances = [
        _variances(scatter, points, len(each.measurement.value)) if points else None
        for each, points in zip(experiments, merged, strict=True)
    ]
    by_cell = np.split(covariance.diagonal(), np.cumsum([len(each) for each in starts]))
    by_point = [cell if own is None else own for own, cell in zip(variances, by_cell, strict=False)]
    shared = SharedScatter(tuple(by_point), tuple(starts), covariance, True, values)
    return shared if all(own is None for own in variances) else _for_cells(shared, experiments)


def _for_cells(flat: SharedScatter, experiments: Sequence[Experiment]) -> SharedScatter:
    """From the covariance of flat averages over the cells, that of their points' weighted means."""
    spans, points, is_merged, is_material, first = [], [], [], [], 0
    for each, starts, variance in zip(experiments, flat.starts, flat.variances, strict=True):
        cells, first = first + np.arange(len(starts)), first + len(starts)
        counts = np.diff(starts, append=len(variance))
        is_merged.append(counts > 1)
        if each.observable.axis == "Energy":
            span, own = windows_of(each.measurement, variance, starts, cells, flat.covariance)
            spans.append(span)
            points.append(own)
            is_large = variance > _MATERIAL * each.measurement.uncertainty**2
            is_material.append(is_large & (counts > 1).repeat(counts))
    every = Windows.joined(points)
    covariance = for_uneven_weights(
        flat.covariance, Windows.joined(spans), every, np.concatenate(is_merged)
    )
    is_lost = np.concatenate(is_material) & is_overlapped(every.low, every.high)
    return flat._replace(covariance=covariance, is_whole=not is_lost.any())


def scatter_of_groups(
    bound: BoundModel, mixtures: Sequence[Mixture], groups: Groups, values: Array
) -> Array:
    """In b², over all groups of the first cross section, then those of the second, and so on."""
    bounds, weight = groups
    reactions = [reaction for mixture in mixtures for reaction in mixture]
    most = max(MAX_BINS // 2 // (len(reactions) * (len(bounds) - 1)), 1)
    counts = np.minimum(np.ceil(np.diff(np.log(bounds)) / _WIDEST_PIECE), most).astype(np.intp)
    cuts = (
        np.geomspace(*ends, count + 1)[1:]
        for ends, count in zip(pairwise(bounds), counts, strict=True)
    )
    edges = np.concatenate([bounds[:1], *cuts])
    low, high = edges[:-1], edges[1:]
    flux = averages(low, high, kinks=weight.kinks).integrate(weight.function) * (high - low)
    weights = np.eye(len(counts)).repeat(counts, axis=1) * flux
    weights /= weights.sum(1, keepdims=True)
    sums = [
        _Sums(
            [Bins(part, low, high) for part in each],
            np.hstack([share * weights for share in each.values()]),
        )
        for each in mixtures
    ]
    return _covariance(_scatter_at(bound, reactions, values), sums)


def _scatter_at(bound: BoundModel, reactions: Sequence[Reaction], values: Array) -> Scatter:
    free = dict(zip(bound.free, values[bound.rows].tolist(), strict=True))
    return bound.model.scatter(dict.fromkeys(reactions), bound.fixed | free)


def _covariance(scatter: Scatter, sums: Sequence[_Sums]) -> Array:
    ends = np.cumsum([each.weights.shape[1] for each in sums])
    if ends[-1] > MAX_BINS:
        raise InputError(
            f"resonance_scatter needs the covariance of {ends[-1]:,} bins, past the limit of "
            f"{MAX_BINS:,}: average the sets that have a matrix into wider bins, or use fewer sets"
        )
    matrix = scatter.covariance([bins for each in sums for bins in each.bins])
    for _ in range(2):
        parts = zip(sums, np.split(matrix, ends[:-1]), strict=True)
        matrix = np.vstack([each.weights @ rows for each, rows in parts]).T
    return np.asarray((matrix + matrix.T) / 2)


def _can_be_merged(experiment: Experiment) -> bool:
    return experiment.observable.axis == "Energy" and experiment.measurement.correlation is None


def _most_cells(experiments: Sequence[Experiment]) -> int:
    """The most that an experiment may have, so that all together need at most EXACT_BINS."""
    merged = [each for each in experiments if _can_be_merged(each)]
    points = np.array([len(each.measurement.value) for each in merged])
    reactions = np.array([len(set(each.observable.reactions)) for each in merged])
    trials = np.append(np.arange(_FEWEST_CELLS, _MOST_CELLS + 1), points.max(initial=0))
    fits = np.minimum(trials[:, None], points) @ reactions <= EXACT_BINS
    return int(trials[fits].max(initial=_FEWEST_CELLS))


def _of_points(
    experiment: Experiment,
    starts: IntArray,
    scope: Scope,
    outputs: Array,
    values: Array,
) -> tuple[_Sums, list[_Points]]:
    """The means of the cells with these `starts`, and the points if those are not the cells."""
    measurement, reactions = (
        experiment.measurement,
        [*dict.fromkeys(experiment.observable.reactions)],
    )
    constants = np.zeros((len(reactions), len(outputs)))
    for constant, reaction in zip(constants, reactions, strict=True):
        constant[scope.nodes(reaction)] = 1
    slopes = response(experiment.calculated(scope), outputs, constants, values)
    low, high, share, owner = measurement.covered
    counts, bins, weights = np.diff(starts, append=len(slopes)), [], []
    is_merged, points = len(starts) < len(slopes), []
    for seen, is_own in _by_sample(experiment, reactions, scope, values):
        at = is_own[owner]
        shares = slopes[owner[at]] * share[at, None]
        if is_merged:
            points.append(_Points(seen, low[at], high[at], owner[at], shares))
            cells = np.flatnonzero(np.logical_or.reduceat(is_own, starts))
            shares = (np.add.reduceat(slopes * is_own[:, None], starts) / counts[:, None])[cells]
            ends = (
                np.minimum.reduceat(measurement.energy_low, starts)[cells],
                np.maximum.reduceat(measurement.energy_high, starts)[cells],
            )
        else:
            cells, ends = owner[at], (low[at], high[at])
        bins += [Bins(reaction, *ends) for reaction in seen]
        weights += [(cells == np.arange(len(starts))[:, None]) * column for column in shares.T]
    return _Sums(bins, np.hstack(weights)), points


def _variances(scatter: Scatter, points: Sequence[_Points], count: int) -> Array:
    variance = np.zeros(count)
    for reactions, low, high, owner, weights in points:
        within = scatter.within(reactions, low, high)
        np.add.at(variance, owner, np.einsum("ia,iab,ib->i", weights, within, weights))
    return variance


def _by_sample(
    experiment: Experiment, reactions: Sequence[Reaction], scope: Scope, values: Array
) -> Iterator[tuple[Sequence[Reaction | Shielded], BoolArray]]:
    """What stands for the reactions in each thick sample, and which points are of that sample."""
    samples, owner = experiment.observable.samples(experiment.measurement)
    if not samples:
        yield reactions, np.ones(len(experiment.measurement.value), bool)

    def number(value: Value) -> float:
        return float(values[scope.row(value)]) if isinstance(value, str) else value

    for index, sample in enumerate(samples):
        fractions, temperature = (
            dict(sample.conditions.fractions),
            number(sample.conditions.temperature),
        )
        # A yield scatters about as the first collisions do, halfway through the disc.
        depth = sample.thickness * number(sample.thickness_scale) / (2 if sample.disc else 1)
        indicator = None if sample.disc else sample.reaction
        seen = [
            Shielded(nuclide, name, depth * fractions[nuclide], temperature, indicator)
            for nuclide, name in reactions
        ]
        yield seen, owner == index


def _of_spectra(experiment: Experiment, bound: BoundModel, values: Array) -> _Sums:
    """Each bin holds a few of the energies at which the averages take the cross section."""
    grids = exact_grids(NeededEnergies(bound, [experiment.calculated]))
    scope, outputs = Scope(bound, grids), bound.stage(grids)(values[bound.rows, None])[:, 0]
    bins, steps = [], []
    for reaction, grid in grids.items():
        energies = grid.energies
        run = math.ceil(len(energies) / _SPECTRUM_BINS)
        # Each energy stands for those that are nearer to it than to its neighbours.
        logs = np.pad(np.log(energies), 1, "reflect", reflect_type="odd")
        edges = np.exp((logs[1:] + logs[:-1]) / 2)[[*range(0, len(energies), run), -1]]
        bins.append(Bins(reaction, edges[:-1], edges[1:]))
        step, nodes = np.zeros((len(edges) - 1, len(outputs))), np.arange(len(energies))
        step[nodes // run, scope.offsets[reaction] + nodes] = 1
        steps.append(step)
    return _Sums(bins, response(experiment.calculated(scope), outputs, np.vstack(steps), values))
