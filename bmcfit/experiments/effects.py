"""What an experiment does to its observable: normalisations, backgrounds, correlated errors."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.experiments.data.measurement import Measurement
from bmcfit.experiments.energy.scope import EnergyScale, Scope, Value
from bmcfit.experiments.entry import Entry
from bmcfit.experiments.experiment import Effect, Experiment
from bmcfit.experiments.expression import Combination, Constant, Expression

KEYS = ("normalization", "background", "likelihood", "extra_uncertainty", "unrecognized")
ENERGY_KEYS = ("normalization_shape", "background_shape", "energy_scale")
"""For observables whose points each have an energy."""

SCALE_REACH = 8.0
"""Prior standard deviations of an energy scale, either way, for which the model is computed."""
SCALE_LIMITS = (0.5, 2.0)
LEAST_FACTOR, LARGEST_PULL = 0.5, 5.0
"""A convention: correlated columns may not halve t by a move of so many standard deviations."""


class Normalization(NamedTuple):
    value: Value

    def apply(self, t: Expression, measurement: Measurement, scope: Scope) -> Expression:
        return t * scope.scalar(self.value)


class Background(NamedTuple):
    value: Value

    def apply(self, t: Expression, measurement: Measurement, scope: Scope) -> Expression:
        return t + scope.scalar(self.value)


class Components:
    """The fully correlated uncertainties: t (1 + Σ θ relative) + Σ θ absolute.

    As sums, they depend on the components only through their covariance matrix.
    """

    def apply(self, t: Expression, measurement: Measurement, scope: Scope) -> Expression:
        relative = _sum_of([(each.name, each.relative) for each in measurement.components], scope)
        absolute = _sum_of([(each.name, each.absolute) for each in measurement.components], scope)
        return t * (relative + 1.0) + absolute


def _sum_of(parts: Sequence[tuple[str, Array | None]], scope: Scope) -> Expression:
    """Σ θ × size, over the parts that have a size."""
    sizes = {scope.row(name): size for name, size in parts if size is not None}
    if not sizes:
        return Constant(0.0)
    return Combination(list(sizes), np.column_stack(list(sizes.values())))


def _normalization_shape(node: Node, entry: Entry, unit: str) -> Effect:
    from bmcfit.experiments.shapes import NormalizationShape, read_shapes

    return NormalizationShape(read_shapes(node, entry, ""))


def _background_shape(node: Node, entry: Entry, unit: str) -> Effect:
    from bmcfit.experiments.shapes import BackgroundShape, read_shapes

    return BackgroundShape(read_shapes(node, entry, unit))


EFFECTS: dict[str, Callable[[Node, Entry, str], Effect]] = {
    "normalization": lambda node, entry, unit: Normalization(entry.normalization),
    "normalization_shape": _normalization_shape,
    "background": lambda node, entry, unit: Background(entry.value(node, unit)),
    "background_shape": _background_shape,
}
"""In the order in which they act. A reader also takes the unit of the measured values."""


def read_effects(entry: Entry, unit: str, measurement: Measurement) -> tuple[Effect, ...]:
    node = entry.node
    found = [read(node[key], entry, unit) for key, read in EFFECTS.items() if key in node]
    for component in measurement.components:
        entry.variables.unit_normal(component.name, node)
    return (*found, Components()) if measurement.components else tuple(found)


def factor_faults(experiment: Experiment, best_fit: Mapping[str, float]) -> tuple[str, ...]:
    """The fault of a false minimum at which the factor 1 + Σ θ r nearly cancels the model.

    A vast cross section then magnifies what r holds of the data's noise, and so fits that noise.
    """
    components = experiment.measurement.components
    moves = [(best_fit[c.name], c.relative.mean()) for c in components if c.relative is not None]
    factor = 1 + sum(theta * relative for theta, relative in moves)
    if factor >= LEAST_FACTOR or max(abs(theta) for theta, _ in moves) <= LARGEST_PULL:
        return ()
    return (
        f"the best fit multiplies the model by {factor:.2g} for experiment {experiment.name}, far "
        "beyond its correlated uncertainties: check its unit, and narrow the widest priors",
    )


def read_energy_scale(entry: Entry) -> EnergyScale:
    node = entry.node.get("energy_scale")
    if node is None:
        return EnergyScale()
    value = entry.value(node, "", positive=True)
    if isinstance(value, str):
        if not (entry.model.smooth or entry.model.has_levels):
            raise node.error("this must be a fixed number, since the model is not smooth in energy")
        prior = entry.variables.marginal(value)
        low = max(prior.low, prior.mean - SCALE_REACH * prior.std)
        high = min(prior.high, prior.mean + SCALE_REACH * prior.std)
    else:
        low = high = value
    if low < SCALE_LIMITS[0] or high > SCALE_LIMITS[1]:
        raise node.error(
            "this is the true energy over the stated one, a factor near 1, and must stay between "
            f"{SCALE_LIMITS[0]:g} and {SCALE_LIMITS[1]:g} (to {SCALE_REACH:g} standard deviations)"
        )
    return EnergyScale(value, low, high)
