"""What two results are compared on: each quantity with its Monte Carlo error and its scale."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, relative, standard_deviations
from bmcfit.inference.moments import correlation
from bmcfit.inference.posterior import QUANTILE_LEVELS
from bmcfit.results import text
from bmcfit.results.record import (
    Estimates,
    FittedDefect,
    Nuisance,
    Posterior,
    Predicted,
    Result,
)

_RESOLUTION = 1e-8
"""The least standard deviation, relative to the mean, that serves as a scale."""
_ROUND_ENERGIES = np.outer(10.0 ** np.arange(-5, 9), [1, 1.5, 2, 3, 5, 7]).ravel()
"""Where defects are compared, besides their ends: two decks' own grids may differ."""


class QuantityTable(NamedTuple):
    """Quantities of one kind, by row and column. A list of values has the one column ""."""

    kind: str
    """mean, std, quantile, correlation, or a covariance or one of its parts."""
    rows: Sequence[str]
    columns: Sequence[str]
    value: Array
    error: Array
    scale: Array
    """The unit in which a difference is measured."""

    @property
    def symmetric(self) -> bool:
        return self.rows is self.columns


def tables(result: Result) -> dict[tuple[str, str], QuantityTable]:
    """Every compared quantity, by the part of the file that holds it and by kind."""
    return {(part, table.kind): table for part, found in _parts(result) for table in found}


def _parts(result: Result) -> Iterator[tuple[str, Iterator[QuantityTable]]]:
    replicates = result.replicates
    joint = replicates.posterior if replicates else None
    n = len(result.parameters.names)
    own = _Distribution(result.parameters.names, result.posterior, joint, slice(n))
    nuisance = _Distribution(result.nuisance.names, result.nuisance, joint, slice(n, None))
    yield "posterior", _posterior(own, result.posterior)
    yield "nuisance", nuisance.tables()
    yield "cross_covariance", own.against(nuisance, result.nuisance.cross_covariance)
    sections = []
    for reaction, section in result.cross_sections.items():
        labels = text.point_labels({reaction: section})
        estimates = replicates.cross_sections.get(reaction) if replicates else None
        sections.append(_Distribution(labels, section, estimates))
        yield f"cross_sections/{reaction}", sections[-1].tables()
    if result.cross_sections_covariance is not None:
        yield "cross_sections_covariance", _across(sections, result.cross_sections_covariance)
    if groups := result.multigroup:
        labels = text.group_labels(groups)
        estimates = replicates.multigroup if replicates else None
        yield "multigroup", _Distribution(labels, groups, estimates).tables()
    if found := result.integral_quantities:
        labels = text.integral_labels(found)
        estimates = replicates.integral_quantities if replicates else None
        yield "integral_quantities", _Distribution(labels, found, estimates).tables()
    if result.defect:
        yield "defect", _defect(result.defect, _largest_error(result))
    if sizes := _sizes(result):
        values = np.array([*sizes.values()])[:, None]
        scale = np.maximum(values, _RESOLUTION)
        yield "sizes", iter([QuantityTable("std", [*sizes], [""], values, 0 * values, scale)])


def _sizes(result: Result) -> dict[str, float]:
    """Of the unstated terms. They follow from the best fit, with no sampling."""
    sizes: dict[str, float] = {}
    if defect := result.defect:
        labels = [f"the prior of the defect of {reaction}" for reaction in defect.reactions]
        sizes.update(zip(labels, defect.size, strict=True))
    for kind in ("normalization", "shape", "scatter") if result.unrecognized else ():
        labels = [f"the unrecognized {kind} of {name}" for name in result.experiments]
        sizes.update(zip(labels, getattr(result.unrecognized, kind), strict=True))
    if (groups := result.multigroup) and groups.scatter_covariance is not None:
        labels = [f"the resonance scatter of {label}" for label in text.group_labels(groups)]
        sizes.update(zip(labels, standard_deviations(groups.scatter_covariance), strict=True))
    return sizes


def _largest_error(result: Result) -> float:
    """The largest Monte Carlo error of any mean or std, in standard deviations."""
    records = [result.posterior, result.nuisance, *text.predicted(result)[1]]
    errors = (relative(np.maximum(r.mean_error, r.std_error), r.std) for r in records)
    return float(max(each.max(initial=0) for each in errors))


def _defect(defect: FittedDefect, error: float) -> Iterator[QuantityTable]:
    """It has no replicates of its own, so it is given this `error` in standard deviations."""
    energies = np.unique(_ROUND_ENERGIES.clip(defect.energy[0], defect.energy[-1]))
    labels = [f"the defect of {r} at {text.energy(e)}" for r in defect.reactions for e in energies]
    mean, std = (
        np.concatenate([np.interp(energies, defect.energy, row) for row in curves])[:, None]
        for curves in (defect.curve, defect.curve_std)
    )
    yield QuantityTable("mean", labels, [""], mean, error * std, std)
    yield QuantityTable("std", labels, [""], std, error * std, std)


def _correlations(
    rows: Sequence[str], columns: Sequence[str], matrix: Array, error: Array
) -> QuantityTable:
    return QuantityTable("correlation", rows, columns, matrix, error, np.ones_like(matrix))


def _standard_error(estimates: Array) -> Array:
    return np.asarray(estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates)))


class _Distribution:
    """The distribution of some named quantities, which are `rows` of those in `estimates`."""

    def __init__(
        self,
        labels: Sequence[str],
        record: Posterior | Nuisance | Predicted,
        estimates: Estimates | None,
        rows: slice = slice(None),
    ) -> None:
        self.labels, self.record, self.estimates, self.rows = labels, record, estimates, rows
        self.scale = np.maximum(record.std, _RESOLUTION * abs(record.mean) + 1e-100)
        self.relative_error = record.std_error / self.scale

    def tables(self) -> Iterator[QuantityTable]:
        record, labels, scale = self.record, self.labels, self.scale[:, None]
        mean = record.mean[:, None], record.mean_error[:, None]
        std = record.std[:, None], record.std_error[:, None]
        yield QuantityTable("mean", labels, [""], *mean, scale)
        yield QuantityTable("std", labels, [""], *std, scale)
        if not isinstance(record, Nuisance):
            yield self._quantiles(record.quantiles)
        stored = record.correlation if isinstance(record, Posterior) else None
        matrix = correlation(record.covariance) if stored is None else stored
        error = self._correlation_error(self, matrix)
        yield _correlations(labels, labels, matrix, error)
        yield self.covariance("covariance", record.covariance, error)

    def covariance(
        self, kind: str, matrix: Array, correlation_error: Array | float
    ) -> QuantityTable:
        scale = np.outer(self.scale, self.scale)
        error = correlation_error + np.add.outer(self.relative_error, self.relative_error)
        return QuantityTable(kind, self.labels, self.labels, matrix, error * scale, scale)

    def against(self, other: "_Distribution", covariance: Array) -> Iterator[QuantityTable]:
        matrix = covariance / np.outer(self.scale, other.scale)
        error = self._correlation_error(other, matrix)
        yield _correlations(self.labels, other.labels, matrix, error)

    def _quantiles(self, quantiles: Array) -> QuantityTable:
        # Few draws lie near a quantile, so its replicates can agree by chance.
        least = np.hypot(self.record.mean_error, self.record.std_error)[:, None]
        error = np.broadcast_to(least, quantiles.shape)
        if self.estimates is not None:
            error = np.maximum(error, _standard_error(self.estimates.quantiles[:, self.rows]))
        levels = [f"{level:.1%}" for level in QUANTILE_LEVELS]
        scale = np.broadcast_to(self.scale[:, None], quantiles.shape)
        return QuantityTable("quantile", self.labels, levels, quantiles, error, scale)

    def _correlation_error(self, other: "_Distribution", matrix: Array) -> Array:
        """The replicates' standard error, but no less than (1 − ρ²)(ε_i + ε_j)/2.

        ε is the relative error of a standard deviation. Without replicates, it is ε_i + ε_j.
        """
        bound: Array = np.add.outer(self.relative_error, other.relative_error)
        if self.estimates is None or self.estimates.covariance is None:
            return bound
        spread = _standard_error(correlation(self.estimates.covariance)[:, self.rows, other.rows])
        return np.maximum(spread, (1 - matrix**2) * bound / 2)


def _posterior(own: _Distribution, posterior: Posterior) -> Iterator[QuantityTable]:
    yield from own.tables()
    # The two parts have no replicates of their own.
    error = own.relative_error.max()
    for part, matrix in posterior.parts.items():
        yield own.covariance(f"{part} covariance", matrix, error)


def _across(sections: Sequence[_Distribution], covariance: Array) -> Iterator[QuantityTable]:
    """Correlations between the pointwise cross sections of different reactions."""
    labels = [label for section in sections for label in section.labels]
    relative_error = np.concatenate([section.relative_error for section in sections])
    reaction = np.repeat(np.arange(len(sections)), [len(each.labels) for each in sections])
    matrix = np.where(reaction[:, None] != reaction, correlation(covariance), 0.0)
    error = np.add.outer(relative_error, relative_error)
    yield _correlations(labels, labels, matrix, error)
