"""Whether two results agree, in the units that matter and within their Monte Carlo errors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.posterior import REPLICATES
from bmcfit.results import text
from bmcfit.results.comparison.changes import changes
from bmcfit.results.comparison.quantities import QuantityTable, tables
from bmcfit.results.record import Result

ROUNDING = 1e-4
"""What rounding and a stopped iteration may leave between two results with no sampling."""
FALSE_ALARMS = 0.004
"""The chance that runs differing only in their seeds are said to differ, before the margin."""
MARGIN = 1.5
"""Replicates of quasi-random points have heavier tails than the t test assumes."""
MARGIN_LIMIT = 0.06
"""The margin takes the allowance of a mean or std no higher, so that a shift of 0.1 stands out."""
LISTED = 100
_REMARKS = ("/validation/", "/budget/without", "/gls_fit_predictions/")
"""What a run says beside its answer. An older result lacks these, and they need not be finite."""


class Tolerances(NamedTuple):
    """One that is given is all that is allowed. None allows for the Monte Carlo errors."""

    mean: float | None = None
    """In posterior standard deviations."""
    std: float | None = None
    """Relative."""
    correlation: float | None = None
    exact: bool = False

    def of(self, kind: str) -> tuple[float, bool]:
        """The tolerance of a kind of quantity, and whether Monte Carlo errors add to it."""
        if self.exact:
            return 0.0, False
        given = {"mean": self.mean, "std": self.std, "correlation": self.correlation}
        mean, std, correlation = (ROUNDING if value is None else value for value in given.values())
        # A quantile is up to two stds from the mean, and a covariance is ρ times two stds.
        own = {"mean": mean, "std": std, "correlation": correlation, "quantile": mean + 2 * std}
        return own.get(kind, correlation + 2 * std), given.get(kind) is None


class Difference(NamedTuple):
    kind: str
    quantity: str
    a: float
    b: float
    difference: float
    """b − a, in standard deviations, in their product for a covariance, or as it is."""
    allowed: float

    @property
    def excess(self) -> float:
        return abs(self.difference) / max(self.allowed, 1e-300)


class Comparison(NamedTuple):
    problems: tuple[str, ...] = ()
    """What keeps the two from being compared in full: a missing parameter, a NaN, ..."""
    differences: tuple[Difference, ...] = ()
    """The largest of those past their tolerance, from the furthest past it."""
    differing: int = 0
    compared: int = 0
    resolution: float = 0.0
    """The shift in a parameter's mean, in standard deviations, that would have been allowed."""
    changes: tuple[str, ...] = ()
    """Between the two decks and their data. These alone are no disagreement."""

    @property
    def agree(self) -> bool:
        return not self.problems and not self.differing


class _Pair(NamedTuple):
    """The quantities that two tables share, flattened."""

    part: str
    table: QuantityTable
    rows: IntArray
    columns: IntArray
    a: Array
    b: Array
    scale: Array
    variances: Array
    """(2, k) the squared Monte Carlo errors, in units of `scale`."""

    @property
    def is_mean_or_std(self) -> bool:
        return self.table.kind in ("mean", "std")


def compare(a: Result, b: Result, tolerances: Tolerances, pairs: int = 1) -> Comparison:
    """Compare two results. `pairs` of them share the chance of a false alarm."""
    changed = tuple(changes(a, b))
    unusable = [problem for side, r in (("A", a), ("B", b)) for problem in _not_finite(r, side)]
    problems = [*_unconverged(a, "A"), *_unconverged(b, "B"), *unusable]
    if unusable:
        return Comparison(tuple(problems), changes=changed)
    first, second = tables(a), tables(b)
    problems += [*_unmatched(first, second, "A"), *_unmatched(second, first, "B")]
    problems += _at_other_temperatures(a, b)
    matched = [_match(key[0], first[key], second[key]) for key in first if key in second]
    allowances = list(_allowances(matched, tolerances, FALSE_ALARMS / pairs))
    differences, differing = _differences(matched, allowances)
    if tolerances.exact and not problems and not differing:
        problems += _inexact(a, b)
    compared = sum(len(pair.a) for pair in matched)
    resolution = float(allowances[0].max(initial=0))
    return Comparison(tuple(problems), differences, differing, compared, resolution, changed)


def _unconverged(result: Result, side: str) -> list[str]:
    return [] if result.converged else [": ".join((f"{side} did not converge", *result.faults[:1]))]


def _at_other_temperatures(a: Result, b: Result) -> list[str]:
    first, second = (r.prediction_temperature if text.predicted(r)[0] else None for r in (a, b))
    if first is None or second is None or first == second:
        return []
    return [f"A's predictions are for {first:g} K, and B's for {second:g} K"]


def _numbers(record: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every real number and array in a result, with its path, but for the diagnostics."""
    fields = record._asdict() if hasattr(record, "_asdict") else record
    if isinstance(fields, Mapping) and path != "/diagnostics":
        for name, value in fields.items():
            yield from _numbers(value, f"{path}/{name}")
    elif isinstance(record, np.ndarray | float):
        yield path, record


def _not_finite(result: Result, side: str) -> list[str]:
    answer = ((path, values) for path, values in _numbers(result) if not path.startswith(_REMARKS))
    paths = [path for path, values in answer if not np.isfinite(values).all()]
    return [f"{side} holds NaN or infinity in {text.listed(paths)}"] if paths else []


def _inexact(a: Result, b: Result) -> list[str]:
    """What else differs, when no compared quantity does."""
    first, second = (dict(_numbers(result._replace(samples=None))) for result in (a, b))
    paths = [
        path
        for path in first | second
        if (path in first and path in second) or not path.startswith(_REMARKS)
        if not np.array_equal(first.get(path, ()), second.get(path, ()), equal_nan=True)
    ]
    return [f"not exactly equal in {text.listed(paths)}"] if paths else []


def _unmatched(
    own: Mapping[tuple[str, str], QuantityTable],
    other: Mapping[tuple[str, str], QuantityTable],
    side: str,
) -> Iterator[str]:
    for (part, kind), table in own.items():
        if part == "defect":
            if kind == "mean" and (part, kind) not in other:
                yield f"only {side} has a defect of the model"
        elif kind == "mean":
            theirs = set(other[part, kind].rows) if (part, kind) in other else set()
            if missing := [label for label in table.rows if label not in theirs]:
                noun = {"posterior": "parameter", "nuisance": "nuisance parameter"}
                yield f"only {side} has the {noun.get(part, 'prediction')} {text.listed(missing)}"
        elif (part, kind) not in other and (part, "mean") in other:
            yield f"only {side} has a {kind}"


def _common(own: Sequence[str], other: Sequence[str]) -> tuple[IntArray, IntArray]:
    """The places, in each list, of the labels that both have."""
    if own == other:
        return np.arange(len(own)), np.arange(len(own))
    places = {label: place for place, label in enumerate(other)}
    shared = [place for place, label in enumerate(own) if label in places]
    return np.array(shared, np.intp), np.array([places[own[i]] for i in shared], np.intp)


def _match(part: str, a: QuantityTable, b: QuantityTable) -> _Pair:
    rows_a, rows_b = _common(a.rows, b.rows)
    columns_a, columns_b = _common(a.columns, b.columns)
    if a.symmetric:
        i, j = np.triu_indices(len(rows_a), 1 if a.kind == "correlation" else 0)
    else:
        i, j = np.indices((len(rows_a), len(columns_a))).reshape(2, -1)
    in_a, in_b = (rows_a[i], columns_a[j]), (rows_b[i], columns_b[j])
    scales = np.stack([a.scale[in_a], b.scale[in_b]])
    narrower, wider = scales.min(axis=0), scales.max(axis=0)
    # A quantity that is fixed in one result takes its scale from the other.
    scale = np.where(narrower > 1e-3 * wider, narrower, wider)
    variances = (np.stack([a.error[in_a], b.error[in_b]]) / scale) ** 2
    return _Pair(part, a, *in_a, a.value[in_a], b.value[in_b], scale, variances)


def _allowances(matched: Sequence[_Pair], given: Tolerances, chance: float) -> Iterator[Array]:
    """The difference allowed in each quantity.

    Means and standard deviations have half of the chance of a false alarm to themselves, so that
    the many correlations do not blunt the test of them.
    """
    sampled: Counter[bool] = Counter()
    for pair in matched:
        sampled[pair.is_mean_or_std] += int(pair.variances.any(axis=0).sum())
    for pair in matched:
        tolerance, with_noise = given.of(pair.table.kind)
        allowed = np.full(len(pair.a), tolerance)
        if with_noise and pair.variances.any():
            noise = _noise(pair.variances, chance / 2 / sampled[pair.is_mean_or_std])
            limit = np.maximum(noise, MARGIN_LIMIT) if pair.is_mean_or_std else np.inf
            allowed += np.minimum(MARGIN * noise, limit)
        yield allowed


def _noise(variances: Array, chance: float) -> Array:
    """The difference that noise exceeds with this chance, by Welch's t test on the replicates."""
    from scipy.special import stdtrit

    total = variances.sum(axis=0)
    shares = variances / np.maximum(total, 1e-300)
    # Welch and Satterthwaite's degrees of freedom, from R − 1 to 2 (R − 1).
    freedom = (REPLICATES - 1) / np.maximum((shares**2).sum(axis=0), 0.5)
    limits = -stdtrit(np.arange(1.0, 2 * REPLICATES), chance / 2)
    return np.asarray(limits[freedom.round().astype(int) - 1] * np.sqrt(total))


def _differences(
    matched: Sequence[_Pair], allowances: Sequence[Array]
) -> tuple[tuple[Difference, ...], int]:
    """The largest differences past their allowance, and the number of them all."""
    found: list[Difference] = []
    count = 0
    reshaped: set[str] = set()
    for pair, allowed in zip(matched, allowances, strict=True):
        table, shift = pair.table, (pair.b - pair.a) / pair.scale
        (past,) = (~(abs(shift) <= allowed)).nonzero()
        if table.kind == "covariance" and pair.part in reshaped:
            continue  # It would only say again what the std or the correlation has said.
        if len(past) and table.kind in ("std", "correlation"):
            reshaped.add(pair.part)
        count += len(past)
        worst_first = past[np.argsort(allowed[past] / abs(shift[past]), kind="stable")]
        for k in worst_first[:LISTED]:
            names = filter(None, (table.rows[pair.rows[k]], table.columns[pair.columns[k]]))
            numbers = (float(values[k]) for values in (pair.a, pair.b, shift, allowed))
            found.append(Difference(table.kind, ", ".join(names), *numbers))
    return tuple(sorted(found, key=lambda each: -each.excess)[:LISTED]), count
