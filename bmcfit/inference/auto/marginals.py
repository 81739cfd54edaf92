"""Maps that give each step of Laplace's approximation its true marginal distribution.

For a parameter that the data barely see, Gauss-Newton's Hessian can be far from the true curvature.
Many such parameters would need as many pivots, although each is nearly independent of the rest. So
the posterior is followed along each step s_k, with the other steps held at a few draws. The mean of
those conditional densities is the marginal one. This needs no derivatives and no fits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.sobol import Sobol
from bmcfit.inference.special import LOG_NEGLIGIBLE, normal_cdf, softmax

# Tuned on made-up ladders with weak levels. They steer only the effort.
_GRID = np.sinh(np.linspace(-1, 1, 15) * np.arcsinh(3.0)) * 2.5  # the steps at which it is followed
_SCREENING_GRID = np.array([-2.5, -1.2, 0, 1.2, 2.5])
_NOTICEABLE = 0.25  # in the log density over that grid, less a normal one's
_HELD_DRAWS = 12
_NORMAL_SHARE, _WIDENING, _LEAST_SLOPE = 0.02, 1.5, 0.02  # so that the tails are never too light
_FINE, _KNOTS = np.linspace(_GRID[0], _GRID[-1], 301), np.linspace(-4, 4, 33)


class MarginalMaps(NamedTuple):
    """Straight lines through the `images` (k, knots) of _KNOTS, for the steps `rows` (k,)."""

    rows: IntArray
    images: Array

    def __call__(self, steps: Array) -> tuple[Array, Array]:
        """The mapped steps (f, ...), and ln of the Jacobian (...)."""
        mapped, log_jacobian = steps.copy(), np.zeros(steps.shape[1:])
        for row, images in zip(self.rows, self.images, strict=True):
            # Beyond the knots, steps go on unchanged in size.
            inside, slopes = (
                steps[row].clip(_KNOTS[0], _KNOTS[-1]),
                np.diff(images) / np.diff(_KNOTS),
            )
            mapped[row] += np.interp(inside, _KNOTS, images) - inside
            log_jacobian += np.log(np.pad(slopes, 1, constant_values=1))[
                _KNOTS.searchsorted(steps[row])
            ]
        return mapped, log_jacobian


def _slices(
    log_density: Callable[[Array], Array], held: Array, rows: IntArray, grid: Array
) -> Array:
    """(rows, grid, B) ln p + s²/2, less its largest value, along each row from `held` (f, B)."""
    steps = np.tile(held[:, None, None], (1, len(rows), len(grid), 1))
    steps[rows, np.arange(len(rows))] = grid[:, None]
    logs = log_density(steps.reshape(len(held), -1, held.shape[1])).reshape(steps.shape[1:])
    logs = np.maximum(np.nan_to_num(logs - logs.max(1, keepdims=True), nan=0.0), LOG_NEGLIGIBLE)
    return np.asarray(logs + grid[:, None] ** 2 / 2)


def learn_maps(log_density: Callable[[Array], Array], size: int, seed: int) -> MarginalMaps:
    """For `size` steps. `log_density` (K, B) takes K of them (size, K, B) from each of B fits."""
    held = Sobol(size, 1, seed, "marginals").normal(_HELD_DRAWS)[:, 0]
    first = _slices(log_density, held[:, :1], np.arange(size), _SCREENING_GRID)
    rows = np.flatnonzero(np.ptp(first, axis=(1, 2)) > _NOTICEABLE)
    images = np.empty((len(rows), len(_KNOTS)))
    for own, slices in zip(
        images, _slices(log_density, held, rows, _GRID) if rows.size else (), strict=True
    ):
        logs = np.array([np.interp(_FINE, _GRID, each) for each in slices.T]) - _FINE**2 / 2
        masses = (1 - _NORMAL_SHARE) * softmax(logs, axis=1).mean(0)
        masses += _NORMAL_SHARE * softmax(-((_FINE / _WIDENING) ** 2) / 2)
        own[:] = np.interp(normal_cdf(_KNOTS), masses.cumsum() - masses / 2, _FINE)
    # A map must rise even where the density has not fallen by the end of the grid.
    return MarginalMaps(rows, images + _LEAST_SLOPE * _KNOTS)
