"""Response surfaces that stand in for the quadrature of the self-shielding.

At each energy, ln ln F is a quadratic in the coordinates of `Axes`. For R and Fc, which may lie on
either side of 1, it is the logarithm itself. The constant is a Chebyshev series in energy between
thresholds. The other coefficients vary less, and get by with a few nodes over the whole range.
"""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, BoolArray, IntArray
from bmcfit.errors import ModelError
from bmcfit.experiments.energy.grids import ChebyshevGrid, grid_between
from bmcfit.experiments.energy.scope import BoundModel
from bmcfit.experiments.expression import Expression, Linear, Matrix, Rows, exp
from bmcfit.experiments.shielding.factors import Factors
from bmcfit.experiments.shielding.polynomial import Axes, Monomials
from bmcfit.experiments.shielding.sample import Conditions, Sample
from bmcfit.inference.priors.joint import Prior
from bmcfit.models.base import Reaction

_FIRST_STEPS = 0.3
"""Of the prior's standard deviations. A whole step of a vague prior would give a poor slope."""
_LEAST_LOG_FACTOR = 1e-12
"""A guard, for the ln F of a sample so thin that rounding leaves nothing of it."""


class Detail(Enum):
    """How much a surface holds. Tuned on U-238, Ta-181 and Au-197 from 3 to 150 keV.

    A variable's effect is what one step does to ln of the factor, over the largest of that.
    """

    ROUGH = (0.6, math.inf, 0)
    USUAL = (1.0, 5e-4, 12)
    THOROUGH = (2.0, 1e-5, 60)

    def __init__(self, density: float, least_product: float, most_pairs: int) -> None:
        self.density = density
        """Of the nodes in energy."""
        self.least_product, self.most_pairs = least_product, most_pairs
        """A quadratic term is kept if the product of its variables' effects is this large."""


class Surface(NamedTuple):
    """One sample's."""

    terms: tuple[Rows, ...]
    """The first is the constant."""
    fine: ChebyshevGrid
    constant: Array
    """At its nodes."""
    coarse: ChebyshevGrid
    coefficients: Array
    """(its nodes, the other terms)"""

    def at(self, energies: Array) -> Array:
        """The coefficients (energies, terms)."""
        others = self.coarse.basis(energies) @ self.coefficients
        return np.column_stack([self.fine.basis(energies) @ self.constant, others])


class Surfaces:
    """Those of all a deck's samples, around one point. They are fitted when first needed."""

    def __init__(
        self,
        bound: BoundModel,
        spans: Mapping[Sample, tuple[float, float]],
        is_positive: BoolArray,
        mean: Array,
        std: Array,
        detail: Detail = Detail.ROUGH,
    ) -> None:
        """`spans` are the stated energies at which each is needed. Arrays are (d,)."""
        self._bound, self._spans, self._is_positive = bound, spans, is_positive
        self.axes, self.detail = Axes.around(mean, std, is_positive), detail
        self._std = std

    def around(self, mean: Array, std: Array, detail: Detail = Detail.USUAL) -> "Surfaces":
        """For another distribution. A variable that it holds fixed keeps its present steps."""
        std = np.where(std > 0, std, self._std)
        return Surfaces(self._bound, self._spans, self._is_positive, mean, std, detail)

    def refined(self, mean: Array, std: Array) -> "Surfaces":
        return self.around(mean, std, Detail.THOROUGH)

    @cached_property
    def factors(self) -> list[Factors]:
        """One for each material."""
        groups: dict[Conditions, list[Sample]] = {}
        for sample in self._spans:
            groups.setdefault(sample.conditions, []).append(sample)
        return [Factors(self._bound, samples) for samples in groups.values()]

    def is_centred_on(self, values: Array) -> bool:
        """Whether these (d,) lie within one step, in each variable that a surface depends on."""
        rows = [row for each in self._fitted.values() for term in each.terms for row in term]
        centre = Axes.around(values, self._std, self._is_positive).centre
        return bool(((self.axes.below < centre) & (centre < self.axes.above))[rows].all())

    def thresholds(self, conditions: Conditions) -> list[float]:
        """The stated energies at which a channel opens, and so widens the resonances."""
        scale, model = conditions.energy_scale, self._bound.model
        if isinstance(scale, str):
            scale = float(self.axes.centre[self._bound.names.index(scale)])
        reactions = (Reaction(nuclide, "capture") for nuclide, _ in conditions.fractions)
        return sorted({energy / scale for each in reactions for energy in model.thresholds(each)})

    def grids(self, factors: Factors, spare: int = 0) -> tuple[ChebyshevGrid, ChebyshevGrid]:
        """The fine and the coarse one for a material, with so many more nodes in each segment."""
        lows, highs = zip(*(self._spans[sample] for sample in factors.samples), strict=True)
        span, density = (min(lows), max(highs)), self.detail.density
        thresholds = self.thresholds(factors.conditions)
        fine = grid_between(*span, thresholds, 2 * density + spare, density)
        coarse = grid_between(*span, (), 2 * density + spare, 0.8 * density)
        return (coarse if self.detail is Detail.ROUGH else fine), coarse

    def log_factor(self, samples: Sequence[Sample], owner: IntArray, energies: Array) -> Expression:
        """ln of the factor at each stated energy, for the sample that is its `owner`."""
        surfaces = [self._fitted[sample] for sample in samples]
        terms = [*dict.fromkeys(term for surface in surfaces for term in surface.terms)]
        coefficients = np.zeros((len(energies), len(terms)))
        for index, surface in enumerate(surfaces):
            own, columns = np.flatnonzero(owner == index), [*map(terms.index, surface.terms)]
            coefficients[own[:, None], columns] = surface.at(energies[own])
        polynomial = Linear(Matrix(coefficients), Monomials(self.axes, terms))
        return polynomial if samples[0].reaction else exp(polynomial)

    @cached_property
    def _fitted(self) -> dict[Sample, Surface]:
        with np.errstate(all="ignore"):
            return {s: surface for each in self.factors for s, surface in self._fit(each).items()}

    def _fit(self, factors: Factors) -> dict[Sample, Surface]:
        """By least squares, from a step each way along each axis, and along pairs of them."""
        axes, names, samples = self.axes, self._bound.names, factors.samples
        fine, coarse = self.grids(factors)
        shared = [(names.index(name),) for name in factors.variables]
        scales = [sample.thickness_scale for sample in samples]
        own = [(names.index(scale),) if isinstance(scale, str) else () for scale in scales]
        # No sample depends on another's thickness, so all of those take their steps together.
        directions = shared + [sum(own, ())] * any(own)
        points, found = [], []

        def visit(rows: Rows, ends: Array) -> Array:
            points.append(axes.centre.copy())
            points[-1][[*rows]] = ends[[*rows]]
            found.append(_checked(factors, points[-1], coarse.energies))
            return found[-1]

        centre = visit((), axes.centre)
        changes = [np.abs(visit(rows, axes.above) - centre).max() for rows in directions]
        effects = np.array(changes) / max(np.abs(centre).max(), _LEAST_LOG_FACTOR)
        terms: list[tuple[int, ...]] = [(index,) for index in range(len(directions))]
        # Curvature can outweigh a small slope, so an axis gets its square sooner than a pair.
        for index in np.flatnonzero(effects >= self.detail.least_product).tolist():
            visit(directions[index], axes.below)
            terms.append((index, index))
        products = {
            pair: effects[[*pair]].prod() for pair in combinations(range(len(directions)), 2)
        }
        for pair in sorted(products, key=lambda pair: -products[pair])[: self.detail.most_pairs]:
            if products[pair] >= self.detail.least_product:
                for ends in (axes.above, axes.below):
                    visit(directions[pair[0]] + directions[pair[1]], ends)
                terms.append(pair)

        constants, surfaces = _checked(factors, axes.centre, fine.energies), {}
        for place, sample in enumerate(samples):
            rows = [*shared, own[place]]
            kept = [term for term in terms if all(rows[index] for index in term)]
            own_terms = ((), *(sum((rows[index] for index in term), ()) for term in kept))
            design = Monomials(axes, own_terms).value(np.empty(0), np.array(points).T)[1:].T
            heights, scale = _height(sample, np.array(found)[:, place]), np.abs(design).max(axis=0)
            coefficients = np.linalg.lstsq(design / scale, heights - heights[0])[0].T / scale
            constant = _height(sample, constants[place])
            surfaces[sample] = Surface(own_terms, fine, constant, coarse, np.asarray(coefficients))
        return surfaces


def surfaces_of(
    bound: BoundModel, spans: Mapping[Sample, tuple[float, float]], prior: Prior
) -> Surfaces:
    """Rough ones at the prior's mean, which serve to find where the posterior lies."""
    return Surfaces(bound, spans, prior.low >= 0, prior.mean, _FIRST_STEPS * prior.std)


def _height(sample: Sample, log_factor: Array) -> Array:
    """What the polynomial stands for."""
    return log_factor if sample.reaction else np.log(np.maximum(log_factor, _LEAST_LOG_FACTOR))


def _checked(factors: Factors, values: Array, energies: Array) -> Array:
    found = factors(values, energies)
    if not np.isfinite(found).all():
        nuclides = ", ".join(nuclide for nuclide, _ in factors.conditions.fractions)
        raise ModelError(
            f"the self-shielding of {nuclides} cannot be computed: check the units of the "
            "thicknesses and of D0, and narrow the widest priors"
        )
    return found
