"""The likelihood of many points that all follow from one curve on panels.

As in `compression`, the whitened residuals X f have the norm of R f, where X = Q R. Here X is a
band beside a few full columns, and so is R, which has a row for each node and not for each point.
"""

from functools import cached_property, reduce
from operator import mul

import numpy as np

from bmcfit.arrays import Array, blocks
from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.expression import Constant, Expression, Linear, Monomial, Variable, total
from bmcfit.experiments.likelihood.terms import GaussianTerm
from bmcfit.experiments.resonances.banded import BandBlock, Banded

# Tuned on made-up transmissions. They steer only the effort.
_LEAST_GAIN = 1.5  # points for each node, from which R is worth finding
_BATCH_VALUES, _RETIRED = 1_000_000, 48  # residuals in one pass; and columns in one block of R


class BandedTerm(GaussianTerm):
    def __init__(self, experiment: Experiment, scope: Scope, whitening: Whitening) -> None:
        super().__init__(experiment, scope, whitening)
        self._by_point = self._residuals
        if found := self._shortened(np.empty((self.points, 0))):
            self._residuals, self.width = found[0], len(found[1])

    def _shortened(self, columns: Array) -> tuple[Expression, Array] | None:
        if self._short or self.whitening.matrix is not None:
            return None
        scale = self.whitening(np.ones((self.points, 1)))
        return _shortened(self._t, self.experiment.measurement.value, scale, columns)

    def _beside(self, columns: Array) -> tuple[Expression, Array]:
        return self._shortened(columns) or super()._beside(columns)

    @cached_property
    def whitened(self) -> tuple[Expression, Array | None]:
        return self._by_point, self._short and self._short.basis(slice(0, self.points))

    def passes(self, batch: int) -> list[slice]:
        """A band costs a call for each block, which a long pass shares out."""
        return blocks(batch, max(_BATCH_VALUES // self.points, 1))


def _shortened(
    t: Expression, measured: Array, scale: Array, beside: Array
) -> tuple[Expression, Array] | None:
    """The short residuals and the short columns `beside` them, if t has that form.

    `scale` (points, 1) whitens.
    """
    monomials = t.monomials() or []
    linear = next((each.linear for each in monomials if each.linear), None)
    if linear is None or any(each.linear not in (None, linear) for each in monomials):
        return None
    # Monomials with the same weights share their columns.
    by_weight: dict[bytes, list[Monomial]] = {}
    for each in (each for each in monomials if each.linear):
        by_weight.setdefault(b"" if each.weight.size == 1 else each.weight.tobytes(), []).append(
            each
        )
    operator, groups = linear.operator, list(by_weight.values())
    if (
        not isinstance(operator, Banded)
        or len(measured) < _LEAST_GAIN * len(groups) * operator.width
    ):
        return None
    plain = [each for each in monomials if not each.linear]
    weights = np.hstack(
        [scale * (group[0].weight if key else 1) for key, group in by_weight.items()]
    )
    full = np.hstack([*(scale * each.weight for each in plain), -scale * measured[:, None]])
    bands, columns = _triangle(operator, weights, np.hstack([full, beside]))

    def product(monomial: Monomial, first: Expression) -> Expression:
        return reduce(mul, map(Variable, monomial.rows), first)

    parts = [product(each, Constant(columns[:, place])) for place, each in enumerate(plain)]
    for band, (key, group) in zip(bands, by_weight.items(), strict=True):
        factor = total(product(each, Constant(1.0 if key else each.weight)) for each in group)
        parts.append(Linear(band, linear.features) * factor)
    return total(parts) + columns[:, len(plain)], columns[:, len(plain) + 1 :]


def _triangle(operator: Banded, weights: Array, full: Array) -> tuple[list[Banded], Array]:
    """R of [w₁ A, w₂ A, ..., `full`], for the `weights` (points, G): G bands and the full columns.

    The bands' columns are interleaved. Those that no later block of A takes are retired with their
    rows, and the rest of the triangle is carried on.
    """
    count, spare = weights.shape[1], full.shape[1]
    starts = [part.columns.start for part in operator.parts] + [operator.width]
    later = np.minimum.accumulate(starts[::-1])[::-1].tolist()
    bands: list[list[BandBlock]] = [[] for _ in range(count)]
    carried, pending, columns, low, high, height = (
        np.zeros((0, spare)),
        [],
        [],
        later[0],
        later[0],
        0,
    )
    for part, end in zip(operator.parts, later[1:], strict=True):
        pending.append(part)
        is_last = part is operator.parts[-1]
        if end - low < _RETIRED and not is_last:
            continue
        high = max(high, end, *(each.columns.stop for each in pending))
        first, size = pending[0].rows.start, count * (high - low)
        stack = np.zeros((len(carried) + part.rows.stop - first, size + spare))
        stack[: len(carried), : carried.shape[1] - spare] = carried[:, :-spare]
        stack[:, size:] = np.vstack([carried[:, -spare:], full[first : part.rows.stop]])
        for rows, own, matrix in pending:
            place = stack[len(carried) + rows.start - first :][: len(matrix)]
            scaled = (matrix[..., None] * weights[rows, None]).reshape(len(matrix), -1)
            place[:, count * (own.start - low) : count * (own.stop - low)] = scaled
        triangle, retired = np.asarray(np.linalg.qr(stack, mode="r")), count * (end - low)
        done = triangle if is_last else triangle[:retired]
        for index, band in enumerate(bands):
            matrix = np.ascontiguousarray(done[:, index:size:count])
            band.append(BandBlock(slice(height, height + len(done)), slice(low, high), matrix))
        columns.append(done[:, size:])
        carried, pending, low, height = triangle[retired:, retired:], [], end, height + len(done)
    return [Banded(band, operator.width) for band in bands], np.vstack(columns)
