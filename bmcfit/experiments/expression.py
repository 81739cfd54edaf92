"""Formulas in a model's outputs and the variables, with their exact derivatives.

Observables and effects are written with `+`, `-`, `*`, `/` and the nodes here, so that none needs
derivatives of its own. A value has the shape (points, B), where either axis may be 1.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from bmcfit.arrays import Array, IntArray, index_of

Rows: TypeAlias = tuple[int, ...]
Derivatives: TypeAlias = list[tuple[Rows | None, Array]]
"""Blocks (len(rows), points, B), which add up. None stands for the model's inputs."""
_Owner = TypeVar("_Owner")


class Operator(Protocol):
    """A fixed linear map from `width` features to the points."""

    @property
    def width(self) -> int: ...

    def __call__(self, features: Array) -> Array:
        """(..., points, B) from (..., width, B)."""

    def block(self, points: slice) -> Array:
        """Those rows of the map, as a dense matrix."""


class Monomial(NamedTuple):
    """weight × a product of variables × a linear map of some features."""

    weight: Array
    """(points, 1) or (1, 1)"""
    rows: Rows = ()
    linear: "Linear | None" = None


MAX_MONOMIALS = 400


class Expression:
    """A function of the model's `outputs` (K, B) and of all variables' `values` (d, B)."""

    rows: Rows = ()
    """The variables that act directly, and not through the model."""

    def value(self, outputs: Array, values: Array) -> Array:
        raise NotImplementedError

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        """The value and its derivatives, given the model's `jacobian` (p, K, B)."""
        raise NotImplementedError

    def monomials(self) -> list[Monomial] | None:
        """This expression as a short sum of monomials, if it is one."""
        return None

    def leading(self, count: int) -> "Expression":
        """The same, which may leave out derivatives by any but the first `count` variables."""
        return with_leading(self, count) if max(self.rows, default=-1) >= count else self

    def __add__(self, other: "Expression | Array | float") -> "Expression":
        other = _expression(other)
        if isinstance(self, Constant) and isinstance(other, Constant):
            return Constant(self.array + other.array)
        return other if _is(self, 0) else self if _is(other, 0) else Sum(self, other)

    def __mul__(self, other: "Expression | Array | float") -> "Expression":
        other = _expression(other)
        if isinstance(self, Constant) and isinstance(other, Constant):
            return Constant(self.array * other.array)
        return other if _is(self, 1) else self if _is(other, 1) else Product(self, other)

    def __neg__(self) -> "Expression":
        return self * -1.0

    def __sub__(self, other: "Expression | Array | float") -> "Expression":
        return self + -other

    def __rsub__(self, other: Array | float) -> "Expression":
        return -self + other

    def __truediv__(self, other: "Expression | Array | float") -> "Expression":
        return self * (1 / other)

    def __rtruediv__(self, other: Array | float) -> "Expression":
        return Function(self, np.reciprocal, lambda _, inverse: -inverse * inverse) * other

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # So that numpy leaves `array * expression` to these.


class Constant(Expression):
    """A number, or one for each point."""

    def __init__(self, numbers: Array | float) -> None:
        self.array: Array = np.asarray(numbers, dtype=float).reshape(-1, 1)

    def value(self, outputs: Array, values: Array) -> Array:
        return self.array

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        return self.array, []

    def monomials(self) -> list[Monomial]:
        return [Monomial(self.array)]


class Combination(Expression):
    """Σ_j shapes[:, j] × variable rows[j], for distinct rows. `shapes` is (points or 1, k)."""

    def __init__(self, rows: Sequence[int], shapes: Array) -> None:
        self.rows = tuple(rows)
        self._index = index_of(rows)
        self._shapes = shapes
        self._slopes = shapes.T[:, :, None]
        self._multiply = np.multiply if len(rows) == 1 else np.matmul

    def value(self, outputs: Array, values: Array) -> Array:
        combined: Array = self._multiply(self._shapes, values[self._index])
        return combined

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        return self.value(outputs, values), [(self.rows, self._slopes)]

    def monomials(self) -> list[Monomial]:
        return [Monomial(slope, (row,)) for row, slope in zip(self.rows, self._slopes, strict=True)]

    def leading(self, count: int) -> Expression:
        return _Held(self) if min(self.rows) >= count else self


class _Held(Expression):
    """A value without its derivatives."""

    def __init__(self, inner: Expression) -> None:
        self._inner = inner

    def value(self, outputs: Array, values: Array) -> Array:
        return self._inner.value(outputs, values)

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        return self.value(outputs, values), []


class Variable(Combination):
    """One variable, the same at every point."""

    def __init__(self, row: int) -> None:
        super().__init__((row,), np.ones((1, 1)))

    def value(self, outputs: Array, values: Array) -> Array:
        return values[self._index]


class Outputs(Expression):
    """Some of the model's outputs."""

    def __init__(self, index: slice | IntArray) -> None:
        self.index = index

    def value(self, outputs: Array, values: Array) -> Array:
        return outputs[self.index]

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        return outputs[self.index], [(None, jacobian[:, self.index])]


class Sum(Expression):
    def __init__(self, left: Expression, right: Expression) -> None:
        self._left, self._right = left, right
        self.rows = union((left.rows, right.rows))

    def value(self, outputs: Array, values: Array) -> Array:
        return self._left.value(outputs, values) + self._right.value(outputs, values)

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        left, of_left = self._left.linearise(outputs, jacobian, values)
        right, of_right = self._right.linearise(outputs, jacobian, values)
        return left + right, _added(of_left, of_right)

    def monomials(self) -> list[Monomial] | None:
        left, right = self._left.monomials(), self._right.monomials()
        return left + right if left and right else None


class Product(Expression):
    def __init__(self, left: Expression, right: Expression) -> None:
        self._left, self._right = left, right
        self.rows = union((left.rows, right.rows))

    def value(self, outputs: Array, values: Array) -> Array:
        return self._left.value(outputs, values) * self._right.value(outputs, values)

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        left, of_left = self._left.linearise(outputs, jacobian, values)
        right, of_right = self._right.linearise(outputs, jacobian, values)
        return left * right, _added(_scaled(of_left, right), _scaled(of_right, left))

    def monomials(self) -> list[Monomial] | None:
        left, right = self._left.monomials(), self._right.monomials()
        if not left or not right or len(left) * len(right) > MAX_MONOMIALS:
            return None
        if any(a.linear for a in left) and any(b.linear for b in right):
            return None
        return [
            Monomial(a.weight * b.weight, a.rows + b.rows, a.linear or b.linear)
            for a in left
            for b in right
        ]


class Function(Expression):
    """f(inner) at each point. `slope` takes x and f(x), and gives f'(x)."""

    def __init__(
        self,
        inner: Expression,
        function: Callable[[Array], Array],
        slope: Callable[[Array, Array], Array],
    ) -> None:
        self._inner, self._function, self._slope = inner, function, slope
        self.rows = inner.rows

    def value(self, outputs: Array, values: Array) -> Array:
        return self._function(self._inner.value(outputs, values))

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        inner, derivatives = self._inner.linearise(outputs, jacobian, values)
        result = self._function(inner)
        return result, _scaled(derivatives, self._slope(inner, result))


class Linear(Expression):
    """A fixed linear map of `features`."""

    def __init__(self, operator: Operator, features: Expression) -> None:
        self.operator, self.features = operator, features
        self.rows = features.rows

    def value(self, outputs: Array, values: Array) -> Array:
        return self.operator(self.features.value(outputs, values))

    def linearise(
        self, outputs: Array, jacobian: Array, values: Array
    ) -> tuple[Array, Derivatives]:
        features, derivatives = self.features.linearise(outputs, jacobian, values)
        return self.operator(features), [(rows, self._map(block)) for rows, block in derivatives]

    def _map(self, block: Array) -> Array:
        width = self.operator.width
        return self.operator(block if block.shape[1] == width else block.repeat(width, axis=1))

    def monomials(self) -> list[Monomial]:
        return [Monomial(np.ones((1, 1)), (), self)]


class Matrix:
    """An operator that is held whole."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = np.ascontiguousarray(matrix)
        self.width: int = matrix.shape[1]

    def __call__(self, features: Array) -> Array:
        return self._matrix @ features

    def block(self, points: slice) -> Array:
        return self._matrix[points]


class Layout:
    """Puts blocks of derivatives in one array: by the model's inputs, then by the other `rows`."""

    def __init__(self, model_rows: IntArray, rows: Rows) -> None:
        order = union((tuple(model_rows.tolist()), rows))
        self.size = len(order)
        self.rows: IntArray = np.array(order, dtype=np.intp)
        self.place = {row: place for place, row in enumerate(order)}
        self._places: dict[Rows | None, tuple[slice | IntArray, slice | IntArray]] = {
            None: (slice(len(model_rows)), slice(None))
        }

    def gather(self, derivatives: Derivatives, shape: tuple[int, ...], spare: int = 0) -> Array:
        """(size + spare, points, B) for a value of that shape, with zeros in the spare places."""
        gathered = np.zeros((self.size + spare, *shape))
        self.add(derivatives, gathered)
        return gathered

    def add(self, derivatives: Derivatives, gathered: Array) -> None:
        """Add them to such an array, but for those by variables that have no place."""
        for rows, block in derivatives:
            if rows is not None and rows not in self._places:
                kept = [index for index, row in enumerate(rows) if row in self.place]
                self._places[rows] = index_of([self.place[rows[i]] for i in kept]), index_of(kept)
            target, source = self._places[rows]
            gathered[target] += block[source]


def with_leading(owner: _Owner, count: int) -> _Owner:
    """A copy of something that holds expressions, with `Expression.leading` of each."""
    twin = copy(owner)
    for name, part in vars(owner).items():
        if isinstance(part, Expression):
            setattr(twin, name, part.leading(count))
    return twin


def response(expression: Expression, outputs: Array, changes: Array, values: Array) -> Array:
    """(points, c) what each of c small `changes` (c, K) of the `outputs` (K,) does to its value."""
    # The changes take the place of the model's derivatives.
    value, derivatives = expression.linearise(outputs[:, None], changes[..., None], values[:, None])
    through_model = (block[..., 0].T for rows, block in derivatives if rows is None)
    return sum(through_model, np.zeros((len(value), len(changes))))


def exp(inner: Expression) -> Expression:
    return Function(inner, np.exp, lambda _, result: result)


def total(expressions: Iterable[Expression]) -> Expression:
    return sum(expressions, start=Constant(0.0))


def union(groups: Iterable[Rows]) -> Rows:
    """Each row once, in the order of first appearance."""
    return tuple(dict.fromkeys(row for group in groups for row in group))


def _added(left: Derivatives, right: Derivatives) -> Derivatives:
    """With one block for the same rows, so that what follows is done once for a whole mixture."""
    summed: dict[Rows | None, Array] = {}
    for rows, block in left + right:
        summed[rows] = summed[rows] + block if rows in summed else block
    return list(summed.items())


def _scaled(derivatives: Derivatives, factor: Array) -> Derivatives:
    return [(rows, block * factor) for rows, block in derivatives]


def _expression(operand: Expression | Array | float) -> Expression:
    return operand if isinstance(operand, Expression) else Constant(operand)


def _is(expression: Expression, number: float) -> bool:
    array = expression.array if isinstance(expression, Constant) else None
    return array is not None and array.size == 1 and array.item() == number
