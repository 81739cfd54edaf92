"""q(u | θ), the proposal for the pivots: a defensive mixture around a learned density.

    q = (1 − β) [(1 − 2ε) learned + ε blurred + ε broad] + β followed

*broad* is a wide normal distribution at each mode, plus the prior, and bounds the weights. It is
all that there is before the first pilot round. *followed* is the modes as found anew for each θ.
With many pivots, *learned* gives up some of its share to copies that are moved to the other modes.
"""

from itertools import compress

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.auto.densities import (
    Autoregressive,
    LinearNormal,
    MixtureComponent,
    ModeMixture,
)
from bmcfit.inference.auto.experts import choose
from bmcfit.inference.auto.laplace import Laplace
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.special import LOG_NEGLIGIBLE, LOG_ZERO, log_sum_exp

# Tuned, and checked on the trial posteriors of docs/methods.md.
_DEFENSIVE_SHARE = 0.08  # ε
_PRIOR_SHARE = 0.25  # of the broad part
_MODE_WIDENING = 1.15  # of the followed modes
_MODE_FLOOR = 0.05  # a share that they divide equally, whatever their masses
_SHIFTED_SHARE = 0.12  # of the shifted copies
_MANY_PIVOTS = 6  # more than these call for such copies
_IDLE_SHARE = 1e-3  # below which a mode that is made up of others is left to the broad part
NUISANCE_FEATURES = 8  # the combinations of θ that the learned density may depend on
# Limits of time.
_FOLLOWED_MODES = 16
_NEGLIGIBLE_WEIGHT = 1e-4  # of the mean one, below which a draw is not learned from


class Proposal:
    """The mixture for these `pivots`, about the `modes` (d, L), of which the main one is first.

    The first `found` of them came from a search, and the rest are combinations of those.
    """

    def __init__(
        self, density: PosteriorDensity, pivots: IntArray, modes: Array, found: int = 1
    ) -> None:
        self._density, self._pivots, self._modes = density, pivots, modes
        local, f = density.expand(modes, density.varied), len(density.free)
        covariance, response = local.conditional(f)
        roots = np.linalg.cholesky(covariance[:, pivots][:, :, pivots])
        normals = [
            LinearNormal((w[pivots] - slope @ w[density.drawn])[:, None], slope, root)
            for w, slope, root in zip(modes.T, response[:, pivots], roots, strict=True)
        ]
        # The directions of θ that move the posterior furthest are those that reshape it.
        shift = np.linalg.cholesky(local.hessian[0, :f, :f]).T @ response[0]
        directions = np.linalg.svd(shift, full_matrices=False)[2][:NUISANCE_FEATURES]
        self._untrained = Autoregressive(normals[0], directions)

        # Widening by 1 + 1/√k keeps the loss of efficiency bounded for any number k of pivots.
        widening = 1 + 1 / np.sqrt(len(pivots))
        root = np.linalg.cholesky(widening * density.prior.correlation[np.ix_(pivots, pivots)])
        prior = LinearNormal(np.zeros((len(pivots), 1)), np.zeros_like(normals[0].response), root)
        wide = [each._replace(root=widening * each.root) for each in normals]
        self._broad: list[MixtureComponent] = [*wide, prior]
        # The main mode has about as many draws as all the others together.
        shares = np.array([len(normals)] + [1.0] * (len(normals) - 1))
        self._broad_shares = np.append(shares * (1 - _PRIOR_SHARE) / shares.sum(), _PRIOR_SHARE)
        self._components, self._shares = self._broad, self._broad_shares
        self._found = found
        centres = np.hstack([each.centre for each in normals[:found]])
        # With many pivots a normal distribution is a poor proposal, at any mode.
        moved = centres[:, 1:] if len(pivots) > _MANY_PIVOTS else centres[:, :0]
        self._steps = (moved - centres[:, :1]).T
        self._followed: list[Laplace] = []
        self._highest: Array = np.empty(0)
        """ln of the largest share that each of those has had at any θ."""
        self.followed_share = 0.0

    def learn(self, w: Array, weights: Array) -> None:
        """Fit the learned part to weighted latent points (d, B), but for the negligible ones."""
        kept = weights > _NEGLIGIBLE_WEIGHT * weights.mean()
        w, weights = w[:, kept], weights[kept] / weights[kept].sum()
        density = self._density
        learned = self._untrained.fitted(w[density.drawn], w[self._pivots], weights, density.run)
        self._components = [learned, learned.blurred(), *self._broad]
        defensive = _DEFENSIVE_SHARE * np.append(1, self._broad_shares)
        if self._steps.size:
            self._components += [learned.shifted(step[:, None]) for step in self._steps]
            defensive = np.append(defensive, [_SHIFTED_SHARE / len(self._steps)] * len(self._steps))
        self._shares = np.append(1 - defensive.sum(), defensive)

    def follow_modes(self, share: float) -> None:
        """Set β. No regression can place modes that θ moves by many times their width."""
        self.followed_share = share
        if not self._followed:
            modes, no_pivots = self._modes[:, :_FOLLOWED_MODES].T, self._pivots[:0]
            self._followed = [Laplace(self._density, no_pivots, w[:, None]) for w in modes]
            self._highest = np.full(len(modes), LOG_ZERO)

    def stop_following(self) -> None:
        self._followed, self.followed_share = [], 0.0

    def drop_idle_modes(self) -> None:
        """Stop following the combined ones that no θ so far has given any weight."""
        is_kept = (self._highest > np.log(_IDLE_SHARE)) | (
            np.arange(len(self._highest)) < self._found
        )
        self._followed = list(compress(self._followed, is_kept))
        self._highest = self._highest[is_kept]

    def _modes_at(self, w: Array) -> ModeMixture:
        """Each mode fitted at the θ of each column of (d, G), with its share by Laplace's mass."""
        log_masses, centres, roots = [], [], []
        for laplace in self._followed:
            fits, rows = laplace.place(w), laplace.inner.argsort()[self._pivots]
            log_masses.append(np.maximum(fits.log_mass(), LOG_ZERO))
            centres.append(fits.w[self._pivots].T)
            roots.append(np.linalg.cholesky(np.linalg.inv(fits.hessian)[:, rows[:, None], rows]))
        log_shares = np.array(log_masses) - log_sum_exp(np.array(log_masses))
        shares = np.exp(np.maximum(log_shares, LOG_NEGLIGIBLE)) + _MODE_FLOOR / len(roots)
        self._highest = np.maximum(self._highest, log_shares.max(1))
        return ModeMixture(
            shares / shares.sum(0), np.array(centres), _MODE_WIDENING * np.array(roots)
        )

    def draw(self, given: Array, cluster: IntArray, uniform: Array) -> tuple[Array, Array, Array]:
        """u from `uniform` (k, B), each at the θ in the column `cluster` (B,) of `given` (d, G).

        Returns the latent points (d, B), ln q(u | θ), and the followed modes' part of that q.
        """
        components, shares = self._components, self._shares
        if self._followed:
            components = [*components, self._modes_at(given)]
            shares = np.append((1 - self.followed_share) * shares, self.followed_share)
        w, uniform = given[:, cluster], uniform.copy()
        nuisance, pivots = w[self._density.drawn], np.empty_like(uniform)
        chosen, uniform[0] = choose(shares[:, None].repeat(len(cluster), axis=1), uniform[0])
        for index, component in enumerate(components):
            own = chosen == index
            pivots[:, own] = component.draw(nuisance[:, own], cluster[own], uniform[:, own])
        w[self._pivots] = pivots
        parts = np.array([each.log_density(nuisance, cluster, pivots) for each in components])
        parts += np.log(shares)[:, None]
        log_density = log_sum_exp(parts)
        return w, log_density, np.exp(np.maximum(parts[-1] - log_density, LOG_NEGLIGIBLE))
