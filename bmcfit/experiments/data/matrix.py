"""An experiment's `covariance` or `correlation` matrix, and what each `kind` of it becomes."""

from collections.abc import Sequence

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray, is_above
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError, Position
from bmcfit.experiments.data.covariance import MatrixParts
from bmcfit.experiments.data.uncertainty import Amount, read_amount, read_statistical
from bmcfit.formats.dataset import Dataset, Role, Uncertainty
from bmcfit.formats.tables.headings import column_key
from bmcfit.formats.tables.matrix import from_rows, read_matrix
from bmcfit.formats.units import dimension, scale

KINDS = ("statistical", "systematic", "total")
MAX_POINTS = 3000
ROUNDING = 1e-3
"""The error allowed in a printed correlation. It moves an eigenvalue by about √n times as much."""


def read_matrix_parts(
    experiment: Node, whole: Dataset, points: IntArray, sources: Sources
) -> MatrixParts:
    """The errors of these `points` of a data set, whose matrix covers all of it."""
    key = "covariance" if "covariance" in experiment else "correlation"
    node, data = experiment[key], whole.take(points)
    kind = _read_kind(experiment, key)
    if len(whole.value) > MAX_POINTS:
        raise node.error(f"past the limit of {MAX_POINTS:,} points for data with a matrix")
    matrix, rows, stated = _read_entries(experiment, key, whole, sources)
    _check_entries(matrix, rows, key)
    matrix = ((matrix + matrix.T) / 2)[np.ix_(points, points)]
    if key == "covariance":
        unit, percent = _unit(node, data, stated)
        covariance = np.multiply(matrix, np.outer(unit, unit), out=matrix)
        std = np.sqrt(covariance.diagonal())
        deviation = Amount(std, figures=(Uncertainty(key, Role.STATISTICAL, std, "", percent),))
    else:
        deviation = _deviation(experiment, kind, data, stated)
        std = deviation.values
        covariance = np.multiply(matrix, np.outer(std, std) / matrix[0, 0], out=matrix)
    if kind != "systematic":
        _check_definite(node, covariance, data)
    if kind == "statistical":
        return MatrixParts(deviation, covariance / np.outer(std, std))
    statistical = read_statistical(experiment, data)
    if kind == "total":
        covariance = _less_statistical(experiment, covariance, statistical.values, data)
    modes = _modes(node, covariance, np.where(std > 0, std, 1), kind)
    return MatrixParts(statistical, None, modes, deviation.columns if kind == "systematic" else ())


def _read_kind(experiment: Node, key: str) -> str:
    node = experiment[key]
    if key == "covariance" and "correlation" in experiment:
        raise experiment["correlation"].key_error("give a covariance or a correlation, not both")
    if not node.is_mapping or "kind" not in node:
        kinds = ", ".join(KINDS)
        raise node.error(f"write {{file: ..., kind: ...}}, the kind being one of {kinds}")
    node.mapping(("kind", "file", "rows", "unit" if key == "covariance" else "uncertainty"))
    kind = node["kind"].choice(KINDS)
    if (key, kind) == ("covariance", "statistical") and "uncertainty" in experiment:
        cause = "the statistical covariance already gives this: keep one of the two"
        raise experiment["uncertainty"].error(cause)
    return kind


def _read_entries(
    experiment: Node, key: str, whole: Dataset, sources: Sources
) -> tuple[Array, Sequence[Position], str | None]:
    """The matrix, where each row is, and what EXFOR states: its unit or its uncertainty column."""
    node, size = experiment[key], len(whole.value)
    if "file" in node:
        if "rows" in node:
            raise node["rows"].key_error("give the matrix as `file` or as `rows`, not both")
        source = sources.read(node["file"])
        return *read_matrix(source.content, source.name, whole), None
    if "rows" in node:
        rows = node["rows"].sequence()
        positions = [row.position for row in rows] or [node.position]
        numbers = [[cell.number() for cell in row.sequence()] for row in rows]
        return from_rows(numbers, positions, size), positions, None
    if not experiment["data"].is_mapping or "exfor" not in experiment["data"]:
        raise node.error("needs the matrix, as `file` or `rows`")
    return _read_coded(experiment, key, sources)


def _read_coded(
    experiment: Node, key: str, sources: Sources
) -> tuple[Array, Sequence[Position], str | None]:
    from bmcfit.experiments.data.exfor import select_set
    from bmcfit.formats.exfor.covariance import coded_matrices, matrix_values

    node, data = experiment[key], select_set(experiment["data"], sources)
    coded = coded_matrices(data)
    found = [matrix for matrix in coded if matrix.name == key[:3].upper()]
    if "uncertainty" in node and isinstance(column := node["uncertainty"].value, str):
        found = [each for each in found if column_key(each.heading) in ("", column_key(column))]
    if len(found) != 1:
        listed = ", ".join(f"{each.name}:{each.heading}".rstrip(":") for each in coded) or "none"
        raise node.error(
            f"{data.label} does not code one such matrix (it codes {listed}): choose by "
            "`covariance` or `correlation` and its `uncertainty`, or give a `file`"
        )
    matrix = matrix_values(data, found[0])
    stated = found[0].unit if key == "covariance" else found[0].heading or None
    return matrix, [found[0].position] * len(matrix), stated


def _check_entries(matrix: Array, rows: Sequence[Position], key: str) -> None:
    def refuse(wrong: BoolArray, cause: str) -> None:
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            entry = f"entry ({i + 1}, {j + 1}) is {matrix[i, j]:g}"
            if "symmetric" in cause:
                entry += f", and entry ({j + 1}, {i + 1}) is {matrix[j, i]:g}"
            raise InputError(f"{cause}: {entry}", rows[i])

    diagonal = matrix.diagonal()
    if key == "correlation":
        one = diagonal[0] if diagonal[0] in (100, 1000) else 1
        off = np.abs(diagonal / one - 1) > 1e-6
        refuse(np.diag(off), "a correlation matrix has 1, or 100, all along its diagonal")
    refuse(np.diag(diagonal < 0), "a variance cannot be negative")
    bound = np.sqrt(np.outer(diagonal, diagonal))
    refuse(np.abs(matrix - matrix.T) > 1e-6 * bound, "the matrix is not symmetric")
    cause = "the matrix is not positive definite, since a correlation lies outside -1 to 1"
    refuse(np.abs(matrix) > (1 + 10 * ROUNDING) * bound, cause)


def _unit(node: Node, data: Dataset, stated: str | None) -> tuple[Array, bool]:
    """What a covariance's entries are the products of, (points,), and whether that is the value."""
    if stated is None and "unit" not in node and "file" in node and data.unit:
        raise node.error("needs the `unit` of the matrix's entries: b2, mb2, '%2' or relative")
    if stated is not None and "unit" in node:
        raise node["unit"].error(f"the EXFOR entry gives the unit, {stated}: leave this out")
    written = stated or node.infer("unit", "b2" if data.unit else "1").text()
    root = written.removesuffix("2").removesuffix("²").rstrip("^*").removesuffix("-SQ")
    is_square = root != written or dimension(root) == "" or root == "relative"
    if is_square and dimension(root) == "relative":
        return data.value * scale(root, "relative"), True
    if is_square and dimension(root) == data.unit:
        return np.full(len(data.value), scale(root, data.unit)), False
    known = "b2, mb2" if data.unit else "1"
    raise node.error(f"'{written}' is no unit of this covariance: use {known}, '%2' or relative")


def _deviation(experiment: Node, kind: str, data: Dataset, stated: str | None) -> Amount:
    """The standard deviations that go with a correlation matrix."""
    node = experiment["correlation"]
    if kind == "statistical" and "uncertainty" in experiment:
        if "uncertainty" in node:
            raise node["uncertainty"].error("the experiment's own `uncertainty` already gives this")
        return read_statistical(experiment, data)
    totals = data.with_role(Role.TOTAL)
    if "uncertainty" not in node:
        if stated or (kind == "total" and len(totals) == 1):
            node.infer("uncertainty", stated or totals[0].name)
        elif kind == "statistical":
            return read_statistical(experiment, data)
    amount = read_amount(node["uncertainty"], data)
    if kind == "systematic" and any(column.role is Role.TOTAL for column in amount.columns):
        raise node["kind"].error("this is the matrix of a total uncertainty: its kind is total")
    return amount


def _check_definite(node: Node, covariance: Array, data: Dataset) -> None:
    std = np.sqrt(covariance.diagonal())
    if not std.all():
        raise data.error(int(np.argmin(std)), f"{node.path} gives this point no uncertainty")
    correlation = covariance / np.outer(std, std)
    if not is_above(correlation, 1e-12 * len(std)):
        smallest = np.linalg.eigvalsh(correlation)[0]
        cause = f"the smallest eigenvalue of its correlations is {smallest:.3g}"
        raise node.error(f"the matrix is not positive definite: {cause}")


def _less_statistical(experiment: Node, total: Array, statistical: Array, data: Dataset) -> Array:
    for key in ("correlated", "normalization"):
        if key in experiment and not experiment[key].is_quantity and experiment[key].value:
            cause = "a total matrix already holds this uncertainty, which would be counted twice"
            raise experiment[key].error(cause)
    excess = statistical**2 > (1 + ROUNDING) * total.diagonal()
    if excess.any():
        point = int(np.argmax(excess))
        raise data.error(
            point,
            f"the statistical uncertainty, {statistical[point]:.4g}, is above the total that the "
            f"matrix gives, {np.sqrt(total[point, point]):.4g}",
        )
    return total - np.diag(statistical**2)


def _modes(node: Node, covariance: Array, std: Array, kind: str) -> Array:
    """Independent shifts u (points, k), largest first, such that Σ u uᵀ is the covariance."""
    values, vectors = np.linalg.eigh(covariance / np.outer(std, std))
    if values[0] < -ROUNDING * np.sqrt(len(values)):
        what = "the matrix less the statistical part" if kind == "total" else "the matrix"
        raise node.error(
            f"{what} is not positive definite: scaled to unit variances, "
            f"it has the eigenvalue {values[0]:.3g}"
        )
    # Rounding that makes one eigenvalue negative makes others as positive.
    noise = max(-values[0], 1e-12 * len(values))
    kept = np.flatnonzero(values > noise)[::-1]
    shifts: Array = std[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    return shifts * np.where(shifts.sum(axis=0) >= 0, 1.0, -1.0)
