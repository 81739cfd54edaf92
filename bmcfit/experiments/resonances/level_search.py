"""The minima of a fit of resonances, found a few levels at a time.

A level far from where the data have it, or two that overlap, make local minima. Each such *cluster*
of levels is fitted from many starts, to the points near it alone and with all else held. So the
cost grows with the number of levels, and not with its square. Fits of everything come between.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, standard_deviations
from bmcfit.experiments.assemble import Assembly, assemble
from bmcfit.experiments.design import Design
from bmcfit.experiments.energy.scope import Value
from bmcfit.experiments.experiment import Experiment
from bmcfit.experiments.resonances.doppler import thermal_speed
from bmcfit.experiments.resonances.panel_choice import resonances_of
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import minimise
from bmcfit.inference.least_squares.modes import Multistart
from bmcfit.inference.problem import Run

# Tuned on made-up ladders, doublets and weak levels. Widths are full ones, with Doppler's in them.
_WIDE_PRIOR, _OVERLAP, _MARGIN = 0.3, 1.5, 3.0  # in widths
_SCANNED, _LEAST_SCANNED = 3.5, 3.0  # prior standard deviations and widths, either way
_POOR_FIT = 5.0  # standard deviations of a cluster's χ², beyond what the whole fit has for a point
_CLEAR_GAIN = 0.5  # in the cost
_TOLERANCE, _STEPS = 1e-2, 40  # of the fits of everything
# In a fit's standard deviations, which for an energy leave out θ and the tails of a weak level.
_ENERGY_REACH, _INSTRUMENT_REACH = 100.0, 10.0
_LEAST_SHARE = 1e-4
"""A convention: the share of the probability from which another minimum is passed on."""
# Limits of time.
_MOST_LEVELS, _MOST_SCANNED, _MOST_ROUNDS, _SHIFTS = 3, 48, 4, 33


class FreeLevel(NamedTuple):
    """One whose energy is free."""

    nuclide: str
    rows: IntArray
    """The variables of its energy and its widths, in a fixed order, with −1 for a fixed one."""
    width: float
    """In eV, as the coldest sample shows it."""


class LevelCluster(NamedTuple):
    levels: list[FreeLevel]
    low: float
    high: float
    """The energies of the points that it is fitted to."""

    @property
    def rows(self) -> IntArray:
        return np.array(sorted(row for each in self.levels for row in each.rows if row >= 0))


def free_levels(design: Design, count: int) -> list[FreeLevel]:
    """Those above 0 eV whose energies are among the first `count` variables, in ascending order."""
    bound, found = design.model, []
    assert bound.focus is not None
    values, rows = bound.focus.values, np.append(np.where(bound.rows < count, bound.rows, -1), -1)
    for nuclide in bound.model.nuclides:
        temperatures = [
            each.broadening.temperature
            for each in design.experiments
            if any(reaction.nuclide == nuclide for reaction in each.observable.reactions)
        ]
        if not temperatures:
            continue
        kelvin = [values[design.names.index(t)] if isinstance(t, str) else t for t in temperatures]
        speed = thermal_speed(min(kelvin), bound.model.masses[nuclide])
        levels = resonances_of(bound, nuclide)
        for energy, width, own in zip(*levels[:2], rows[levels.inputs].T, strict=True):
            if own[0] >= 0 and energy > 0:
                doppler = 4 * math.sqrt(math.log(2) * energy) * speed
                found.append(FreeLevel(nuclide, own, math.hypot(width, doppler)))
    # Several ranges of a tape may hold the same level.
    return sorted({each.rows[0]: each for each in found}.values(), key=lambda e: values[e.rows[0]])


def _clusters(design: Design, levels: list[FreeLevel], values: Array) -> Iterator[LevelCluster]:
    """Runs of levels that overlap, or could. A long run is cut at its widest gaps."""
    rows = [each.rows[0] for each in levels]
    energy, std, width = values[rows], design.prior.std[rows], np.array([e.width for e in levels])
    near = _OVERLAP * np.minimum(width[1:], width[:-1]) + 2 * np.hypot(std[1:], std[:-1])
    gaps, reach = np.abs(np.diff(energy)) / near, _MARGIN * width + _SCANNED * std
    ends = np.array([energy, design.prior.mean[rows]])
    low, high = ends.min(0) - reach, ends.max(0) + reach
    pending = [(0, len(levels))] if levels else []
    while pending:
        first, last = pending.pop()
        inner = gaps[first : last - 1]
        if inner.size and (inner.max() > 1 or last - first > _MOST_LEVELS):
            cut = first + 1 + int(inner.argmax())
            pending += [(cut, last), (first, cut)]
        else:
            yield LevelCluster(levels[first:last], low[first:last].min(), high[first:last].max())


def _points(design: Design, cluster: LevelCluster) -> list[IntArray]:
    """Of each experiment."""
    return [
        np.flatnonzero(
            (each.measurement.energy_high >= cluster.low)
            & (each.measurement.energy_low <= cluster.high)
            & (each.observable.axis == "Energy")
        )
        for each in design.experiments
    ]


def _own_design(
    design: Design, cluster: LevelCluster, values: Array
) -> tuple[Design, IntArray] | None:
    """The cluster's points, and its variables followed by the experiments' own ones."""
    pairs = zip(design.experiments, _points(design, cluster), strict=True)
    experiments = tuple(each.take(points) for each, points in pairs if points.size)
    bound, own = design.model, cluster.rows
    if not experiments or bound.focus is None:
        return None
    rows = np.append(own, np.delete(np.arange(len(values)), np.append(own, bound.rows)))
    names = tuple(design.names[row] for row in rows)
    given = dict(zip(bound.free, values[bound.rows].tolist(), strict=True))
    free = {name: given.pop(name) for name in names[: len(own)]}
    focus = bound.focus.at(values)
    low, high = focus.low.copy(), focus.high.copy()
    for level in cluster.levels:
        low[level.rows[0]], high[level.rows[0]] = max(cluster.low, 0), cluster.high
    focus = focus._replace(low=low, high=high).section(rows)
    model = bound._replace(fixed=bound.fixed | given, free=free, names=names, focus=focus)
    prior = design.prior.section(rows).held_at(len(own), values[rows])
    return design._replace(n=len(own), prior=prior, model=model, experiments=experiments), rows


def _starts(design: Design, cluster: LevelCluster, values: Array) -> Array:
    """(d, S) `values`; each level at many energies with its prior's widths; pairs swapped."""
    prior, starts = design.prior, [values]
    for place, level in enumerate(cluster.levels):
        row, own = level.rows[0], level.rows[level.rows >= 0]
        reach = max(_SCANNED * prior.std[row], _LEAST_SCANNED * level.width)
        count = min(math.ceil(3 * reach / level.width), _MOST_SCANNED)
        for energy in prior.mean[row] + np.linspace(-reach, reach, count):
            starts.append(values.copy())
            starts[-1][own], starts[-1][row] = prior.mean[own], energy
        for other in cluster.levels[:place]:
            pairs = [pair for pair in zip(level.rows, other.rows, strict=False) if min(pair) >= 0]
            for swapped in (np.array(pairs[:1]), np.array(pairs)):
                starts.append(values.copy())
                starts[-1][swapped] = values[swapped[:, ::-1]]
    return np.transpose(starts)


class _Found(NamedTuple):
    values: Array
    """(d, L) at a cluster's minima, the most probable first."""
    shares: Array
    is_better: bool
    """Whether the first is clearly better than the minimum that the search began in."""


def _search(design: Design, cluster: LevelCluster, values: Array) -> _Found:
    if (own := _own_design(design, cluster, values)) is None:
        return _Found(values[:, None], np.ones(1), False)
    problem, rows = assemble(own[0]).problem, own[1][: own[0].n]
    density = PosteriorDensity(problem, problem.prior, "fix", Run())
    starts = density.prior.starts_at(_starts(design, cluster, values)[own[1]])
    starts[problem.n :] = 0
    w, shares, gain = Multistart(density, density.free).minima_from(starts)
    minima = values[:, None].repeat(len(shares), axis=1)
    minima[rows] = density.prior.values(w)[: problem.n]
    return _Found(minima, shares, gain > _CLEAR_GAIN)


def _squares(assembly: Assembly, values: Array) -> list[Array]:
    """Of each experiment's residuals, in its points' own standard deviations."""
    problem, column = assembly.problem, values[:, None]
    outputs = problem.model(column[problem.model_rows])
    return [
        ((term.calculated(outputs, column)[:, 0] - points.value) / points.uncertainty) ** 2
        for term, points in ((each, each.experiment.measurement) for each in assembly.terms)
    ]


def _is_poor(design: Design, cluster: LevelCluster, squares: list[Array], usual: float) -> bool:
    pairs = zip(squares, _points(design, cluster), strict=True)
    own = np.concatenate([each[points] for each, points in pairs]) / usual
    return bool(own.sum() > len(own) + _POOR_FIT * math.sqrt(2 * len(own)))


def _of_instrument(experiment: Experiment) -> dict[str, Value]:
    return experiment.broadening.instrument(experiment.energy_scale)


def _aligned(design: Design, density: PosteriorDensity, values: Array) -> Array:
    """With each free variable that shifts all energies at the best of a scan over its prior."""
    keys = ("energy_scale", "flight_path", "time_zero")
    shifts = {_of_instrument(each).get(key) for each in design.experiments for key in keys}
    for row in (r for r in density.free if design.names[r] in shifts):
        w = density.prior.starts_at(values[:, None]).repeat(_SHIFTS, axis=1)
        w[row] = np.linspace(-_SCANNED, _SCANNED, _SHIFTS)
        log_density, scanned = density.log_density(w)
        values = scanned[:, log_density.argmax()]
    return values


@np.errstate(all="ignore")
def find_minima(assembly: Assembly, treatment: str) -> tuple[Array, Array]:
    """(d, L) the best minimum and then its rivals, and (d,) the standard deviations at the best.

    A variable that the `treatment` does not fit stays at its prior's mean, and keeps that width.
    """
    design, prior = assembly.design, assembly.design.prior
    density = PosteriorDensity(assembly.problem, prior, treatment, Run())
    count = len(density.free)
    levels = free_levels(design, count)

    def fitted(start: Array) -> tuple[Array, float, Array]:
        w = prior.starts_at(start[:, None])
        w[count:] = 0
        found = minimise(density, w, density.free, _TOLERANCE, _STEPS)
        values, slope, _ = density.prior.map(found.w)
        if found.cost[0] == np.inf:
            raise density.failure(values[:, 0])
        std = standard_deviations(np.linalg.inv(found.hessian[0])) * slope[:count, 0]
        return values[:, 0], float(found.cost[0]), np.append(std, prior.std[count:])

    def is_wide(cluster: LevelCluster) -> bool:
        return any(prior.std[e.rows[0]] > _WIDE_PRIOR * e.width for e in cluster.levels)

    start = _aligned(design, density, prior.mean)
    is_clear = set[tuple[int, ...]]()
    for cluster in filter(is_wide, list(_clusters(design, levels, start))):
        found = _search(design, cluster, start)
        start = found.values[:, 0]
        if len(found.shares) == 1 and len(cluster.levels) == 1:
            is_clear.add(tuple(cluster.rows))
    values, cost, std = fitted(start)
    for _ in range(_MOST_ROUNDS):
        start, rivals, squares = values, [], _squares(assembly, values)
        # The median of χ² with one degree of freedom is 0.455, and a few bad levels leave it so.
        usual = max(float(np.sort(np.concatenate(squares))[density.problem.points // 2]) / 0.455, 1)
        for cluster in list(_clusters(design, levels, values)):
            is_open = is_wide(cluster) and tuple(cluster.rows) not in is_clear
            if is_open or len(cluster.levels) > 1 or _is_poor(design, cluster, squares, usual):
                found = _search(design, cluster, start)
                start = found.values[:, 0] if found.is_better else start
                rivals += _rivals(found, cluster.rows, values, std)
        if start is values or not (again := fitted(start))[1] < cost - _CLEAR_GAIN:
            break
        values, cost, std = again
    rivals.sort(key=lambda rival: -rival[0])
    return np.column_stack([values, *(each for _, each in rivals)]), std


def _rivals(found: _Found, rows: IntArray, best: Array, std: Array) -> list[tuple[float, Array]]:
    """The share and the values (d,) of each minimum that differs from `best` in these `rows`."""
    rivals = []
    for share, values in zip(found.shares.tolist(), found.values.T, strict=True):
        if share > _LEAST_SHARE and (np.abs(values - best) > std)[rows].any():
            rival = best.copy()
            rival[rows] = values[rows]
            rivals.append((share, rival))
    return rivals


def focused(assembly: Assembly, treatment: str) -> Assembly:
    """With its minima known, and with panels that are laid out for those."""
    design, focus = assembly.design, assembly.design.model.focus
    if focus is None or not design.experiments:
        return assembly
    minima, std = find_minima(assembly, treatment)
    energies = [each.rows[0] for each in free_levels(design, len(std))]
    named = {value for each in design.experiments for value in _of_instrument(each).values()}
    of_instruments = [row for row, name in enumerate(design.names) if name in named]
    if not (energies or of_instruments):
        # Panels depend little on widths, and are laid out again if the check at the answer fails.
        return assembly._replace(problem=assembly.problem._replace(minima=minima))
    focus = focus.including(minima[:, 0], std).narrowed(energies, minima, _ENERGY_REACH * std)
    focus = focus.narrowed(of_instruments, minima, _INSTRUMENT_REACH * std)
    return assemble(design.with_focus(focus), minima=minima)
