"""The yield of a reaction in a disc, before the resolution acts.

The scattered part is solved in full once, at the focus. Each set of variables then runs a small
part of that discretisation, with a correction at each energy that makes the two agree at the focus.
"""

import numpy as np

from bmcfit.arrays import Array
from bmcfit.experiments.expression import Expression, Linear
from bmcfit.experiments.resonances.broadened import BroadenedScope, Sites, w_of
from bmcfit.experiments.resonances.convolution import convolution
from bmcfit.experiments.resonances.resolution import sharp
from bmcfit.experiments.resonances.scattering.motion import motion_response
from bmcfit.experiments.resonances.scattering.reduction import reduced
from bmcfit.experiments.resonances.scattering.reference import ReferenceSolution, reached
from bmcfit.experiments.resonances.scattering.sample import DiscSample, unscattered
from bmcfit.experiments.resonances.scattering.transport import ScatteredYield
from bmcfit.models.panels import NODES, Panels


class DiscYield:
    """The `Curve` of one formula. Its first sites must span all that follow."""

    def __init__(self, sample: DiscSample, scope: BroadenedScope) -> None:
        self._sample, self._scope = sample, scope
        self._span: tuple[float, float] | None = None

    def __call__(self, scope: BroadenedScope, sites: Sites) -> Expression:
        sample, broadening = self._sample, self._scope.broadening
        ends = np.append(*sites) if isinstance(sites, Panels) else sites
        self._span = span = self._span or (float(ends.min()), float(ends.max()))
        assert span[0] <= ends.min() and ends.max() <= span[1]
        direct = unscattered(*sample.depths(scope, sites)[:2])
        if not scope.grids:
            # This pass only notes the energies at which the model is needed.
            return sample.depths(scope, reached(sample, scope, *span))[0]
        key = repr((sample, broadening.temperature, broadening.sample_scale)), span
        panels, scattered = scope.once(key, lambda: _scattered(sample, self._scope, *span))
        return direct + Linear(convolution(panels, sharp(w_of(sites) ** 2)), scattered)


class _AtFocus(Expression):
    """For a focus that provides for its own values alone, as in a check. It has no derivatives."""

    def __init__(self, yields: Array) -> None:
        self._yields = yields

    def value(self, outputs: Array, values: Array) -> Array:
        return self._yields[:, None]


def _scattered(
    sample: DiscSample, scope: BroadenedScope, low: float, high: float
) -> tuple[Panels, Expression]:
    """At the nodes of some panels, for a beam whose w is from `low` to `high`."""
    span = reached(sample, scope, low, high)
    solution = ReferenceSolution(sample, scope.at_typical_temperature(), span)
    panels = solution.panels
    if np.array_equal(scope.focus.low, scope.focus.high):
        return panels, _AtFocus(solution.scattered)
    transport, modes, count, factor, remainder = reduced(
        solution, (panels.right > low).repeat(NODES)
    )
    inputs = sample.depths(scope, panels)
    if typical := sample.gas_temperature(scope):
        kelvin = scope.broadening.temperature
        warming = scope.scalar(kelvin) / typical - 1.0 if isinstance(kelvin, str) else None
        response = motion_response(solution, warming is not None)
        sources = response.sources._replace(rates=response.sources.rates[:, modes])
        transport = transport._replace(sources=sources)
        inputs += response.inputs(inputs[2:], warming)
    return panels, ScatteredYield(transport, count, inputs) * factor + remainder
