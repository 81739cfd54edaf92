"""A disc in a beam, and the yield of the first collisions in it."""

from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.errors import Position
from bmcfit.experiments.energy.scope import Mixture, Value
from bmcfit.experiments.expression import Expression, Function
from bmcfit.experiments.resonances.broadened import BroadenedScope, Sites
from bmcfit.experiments.shielding.sample import Disc
from bmcfit.models.base import Reaction

SMALL_YIELD = 1e-3
"""Below this, an error need not shrink further with the yield."""


class DiscSample(NamedTuple):
    total: Mixture
    counted: Mixture
    thickness: float
    thickness_scale: Value
    """The product of these two is in atoms/barn. The disc's shape does not change with it."""
    disc: Disc
    target_motion: bool
    position: Position | None = None

    @property
    def elastic(self) -> dict[Reaction, float]:
        return {Reaction(each.nuclide, "elastic"): share for each, share in self.total.items()}

    def depths(self, scope: BroadenedScope, sites: Sites) -> list[Expression]:
        """The optical depths: τ of all reactions, τ_x of the counted one, and each elastic τ_k."""
        mixtures = self.total, self.counted, *({k: share} for k, share in self.elastic.items())
        thickness = scope.scalar(self.thickness_scale) * self.thickness
        return [scope.doppler_broadened(each, sites) * thickness for each in mixtures]

    def gas_temperature(self, scope: BroadenedScope) -> float:
        """The typical one with which nuclei move when they scatter, in K."""
        return scope.typical(scope.broadening.temperature) if self.target_motion else 0.0


def unscattered(total: Expression, counted: Expression) -> Expression:
    """(1 − exp(−τ)) τ_x/τ"""
    return Function(total, mean_flux, mean_flux_slope) * counted


def mean_flux(depth: Array) -> Array:
    """(1 − exp(−τ))/τ"""
    depth = np.where(depth == 0, 1e-300, depth)
    return np.asarray(-np.expm1(-depth) / depth)


def mean_flux_slope(depth: Array, flux: Array) -> Array:
    is_thin = np.abs(depth) < 1e-4
    return np.where(is_thin, depth / 3 - 0.5, (np.exp(-depth) - flux) / np.where(is_thin, 1, depth))
