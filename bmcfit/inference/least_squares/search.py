"""The modes of the whole posterior over the prior of θ, and how to draw θ so as to meet them."""

import math
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.inference.density import PosteriorDensity
from bmcfit.inference.least_squares.gauss_newton import Minima, minimise
from bmcfit.inference.least_squares.modes import Multistart, SecondaryModes
from bmcfit.inference.least_squares.pushes import PUSH, Pushes
from bmcfit.inference.sobol import Sobol

# Tuned, and checked on the trial posteriors of docs/methods.md.
_FAR_NUISANCE = 3.0  # standard deviations along θ's first two axes at which the search is repeated
_FAR_PUSHES = (1.5 * PUSH, 30.0)  # the range of pushes that make a second search worth while
_FAR_ITERATIONS = 8
_WEIGHED_DRAWS = 16  # of θ, over which a mode's share is averaged
_RARE = 3e-3  # a share that is too small for its exact value to matter
_STEADY_VARIANCE = 1.0  # of a mode's log odds over θ, below which they are taken as linear
_STEADY_EXCESS = 2.0  # the factor by which a share far out may exceed that line's
_NOTICEABLE = 1e-4  # a secondary mode's moment, from which θ is drawn wider for it
_COMMON = 0.05  # a share of the probability that plain draws of θ meet often enough
_WIDENED_AXES, _WIDENING = 4, 0.9  # k such axes are each drawn 1 + 0.9/k^¼ times too wide
# The trapezoidal rule under a unit normal. Further back, the mode is rarer than at θ's centre.
_LINE = np.arange(-1.5, 6, 0.35)
_LINE_WEIGHTS = np.exp(-0.5 * _LINE**2) * (_LINE[1] - _LINE[0]) / math.sqrt(2 * math.pi)


class NuisanceProposal(NamedTuple):
    """θ's latent values as Σ_j axes_j s_j z_j, for unit normals z. The prior has widths s_j = 1."""

    axes: Array  # (d, m)
    widths: Array  # (m, 1)

    def place(self, normals: Array) -> tuple[Array, Array]:
        """Latent points (d, B) for z (m, B), and p(θ)/q(θ) = Π_j s_j exp(−½ (s_j² − 1) z_j²)."""
        weights = np.exp(-0.5 * (self.widths[:, 0] ** 2 - 1) @ normals**2) * self.widths.prod()
        return self.axes @ (self.widths * normals), weights

    def draw(self, count: int, seed: int, purpose: str) -> tuple[Array, Array]:
        """`place` for Sobol points."""
        return self.place(Sobol(len(self.widths), 1, seed, purpose).normal(count)[:, 0])

    def widened(self, *widths: float) -> "NuisanceProposal":
        """With the first axes at least this wide: variances are decided in the tails."""
        least = np.ones_like(self.widths)
        least[: len(widths), 0] = widths[: len(least)]
        return self._replace(widths=np.maximum(least, self.widths))

    def led_by(self, gradients: Array) -> "NuisanceProposal":
        """With the first axes spanning `gradients` (d, L), and the very first pointing uphill."""
        leading = self.axes.T @ gradients
        turn = np.linalg.qr(np.hstack([leading, np.eye(len(leading))]))[0]
        return self._replace(axes=self.axes @ turn * np.copysign(1, leading[:, 0] @ turn[:, 0]))


def principal_axes(density: PosteriorDensity, w: Array) -> NuisanceProposal:
    """θ's prior, on axes in the order of how far they move the mode near `w` (d, 1).

    They are the singular vectors of ∂x/∂θ, with each x in units of its whole standard deviation.
    The order matters because Sobol points are most even in their first few dimensions.
    """
    axes = density.prior.root[:, density.drawn]
    if len(density.drawn) > 1:
        (covariance,), (response,) = density.expand(w, density.varied).conditional(
            len(density.free)
        )
        shift = -response @ axes[density.drawn]
        shift /= np.sqrt(np.diag(covariance) + (shift**2).sum(1))[:, None]
        axes = axes @ np.linalg.svd(shift)[2].T
    return NuisanceProposal(axes, np.ones((len(density.drawn), 1)))


class Modes(NamedTuple):
    main: Minima  # the most probable one with θ at its centre
    secondary: SecondaryModes
    nuisance: NuisanceProposal  # widened towards any mode that wins only far out


def _better_far_out(fits: Multistart, main: Array, pushes: Pushes, excess: float) -> Array | None:
    """(d, 1) the best that rough fits find after pushes from `main`, if that is better.

    A pooled push is tried alone if it stays beyond the range of the first search, unless its prior
    and its own experiments already have more of a misfit than the `excess` χ² − N at `main`.
    """
    starts = np.hstack([main, pushes.starts(main)])
    # These fits are rough, to one standard deviation, so a better one must win by 1 in U.
    far = minimise(fits.density, starts, fits.rows, 1.0, _FAR_ITERATIONS, starts.shape[1])
    cost = far.cost - fits.log_share_inside(far)
    if cost.min() < cost[0] - 1:
        return far.w[:, cost.argmin(), None]
    ends = far.w[pushes.moved, 1 + pushes.pool]
    suspects = pushes.is_pooled & (np.abs(ends) > PUSH)
    if suspects.any():
        suspects &= ~(pushes.own_excess(fits.density, far.w[:, 1:]) + ends**2 > excess)
    return _better_far_out(fits, main, pushes.alone(suspects), excess) if suspects.any() else None


def _search_near_and_far(fits: Multistart, held: Array, seed: int) -> tuple[Minima, Array]:
    """`search`, and a second one further out if the fit is so poor that a prior may be wrong.

    A mode that fitted the N points well would win from as far as √(χ² − N) prior widths out.
    """
    density = fits.density
    main, others = fits.search(held, seed)
    if density.problem.minima is not None:
        return main, others
    excess = density.chi2(main.w)[0][0] - density.problem.points
    push = min(math.sqrt(max(excess, 0)), _FAR_PUSHES[1])
    if push > _FAR_PUSHES[0]:
        pushes = fits.pushes(held, seed).reaching(push, density)
        if (start := _better_far_out(fits, main.w, pushes, excess)) is not None:
            return fits.search(start, seed)[0], np.hstack([main.w, others])
    return main, others


def _steady_modes(fits: Multistart, modes: Array, held: Array) -> tuple[SecondaryModes, Array]:
    """The rare ones among `modes` (d, L) whose odds θ hardly changes, and the others (d, L′).

    Their log odds are nearly linear in θ, with a gradient g, so that their mean share is that at
    θ's centre times exp(½ gᵀ C g). Fits at `held`, whose first column is that centre, must bear it
    out. The main mode comes first, in `modes` and among the others.
    """
    density, (w, share, distance) = fits.density, fits.follow(modes, held)
    f, drawn = len(density.free), density.drawn
    local = density.expand(w[..., 0], density.varied)
    # The gradient and the curvature of each minimum's cost, as a function of θ.
    _, response = local.conditional(f)
    curvature = local.hessian[:, f:, f:] + local.hessian[:, f:, :f] @ response
    gradient, root = (local.gradient[0] - local.gradient)[:, f:], density.prior.root[drawn, f:]
    variance = ((gradient @ root) ** 2).sum(1)
    variance += 0.5 * ((root.T @ (curvature - curvature[0]) @ root) ** 2).sum(axis=(1, 2))
    expected = share[:, :1] * np.exp(gradient @ held[drawn])
    is_steady = (variance < _STEADY_VARIANCE) & (share[:, 0] > 0) & (share[:, 0] < _RARE)
    is_steady &= (share <= _STEADY_EXCESS * expected).all(axis=1)
    is_other = ~is_steady & share.any(axis=1)
    is_steady[0], is_other[0] = False, True
    mean = share[:, 0] * np.exp(0.5 * variance, where=is_steady, out=np.zeros(len(share)))
    moments = mean * (1 + np.where(is_steady, distance[:, 0], 0) ** 2)
    ranked = np.argsort(-mean, kind="stable")[: np.count_nonzero(mean)]
    steady = w[:, ranked, 0], w[:, 0, :1].repeat(len(ranked), axis=1)
    return SecondaryModes(*steady, float(mean.sum()), float(moments.sum())), modes[:, is_other]


def _along_lines(fits: Multistart, modes: Modes) -> Modes:
    """Integrate each secondary mode's share along the line in θ that favours it most.

    The line is the gradient of U_main − U_l. A distant mode that wins only four standard deviations
    out can still decide a variance, and no affordable number of plain draws would meet it.
    """
    main, secondary, nuisance = modes
    lines, rare = [], []
    for pair in np.stack([secondary.main_w.T, secondary.w.T], axis=2):
        at_main, at_mode = fits.density.expand(pair, np.arange(fits.density.size)).gradient
        gradient = (at_main - at_mode)[:, None]
        line = fits.weigh(pair, nuisance.led_by(gradient).axes[:, :1] * _LINE, _LINE_WEIGHTS)
        lines.append(line)
        if line.moment > _NOTICEABLE and line.share < _COMMON:
            rare.append(gradient)
    # The modes come most probable first, and the rarest need the widened axes most.
    if rare := rare[::-1][:_WIDENED_AXES]:
        widths = [1 + _WIDENING / len(rare) ** 0.25] * len(rare)
        nuisance = nuisance.led_by(np.hstack(rare)).widened(*widths)
    # A mode is dropped only if it is far below notice, since one line may understate it.
    kept = [index == 0 or line.moment > _NOTICEABLE**2 for index, line in enumerate(lines)]
    share = max(each.share for each in (secondary, *lines))
    moment = max(each.moment for each in (secondary, *lines))
    secondary = SecondaryModes(secondary.w[:, kept], secondary.main_w[:, kept], share, moment)
    return Modes(main, secondary, nuisance)


def find_modes(density: PosteriorDensity, seed: int) -> Modes:
    """Search at θ's centre and far out along its first two axes, and weigh what is found."""
    fits, centre = Multistart(density, density.free), np.zeros((density.size, 1))
    if (known := density.problem.minima) is not None:
        centre[density.free] = density.prior.starts_at(known[:, :1])[density.free]
    nuisance = principal_axes(density, centre)
    far_out = _FAR_NUISANCE * nuisance.axes[:, :2]
    searched = centre + np.hstack([0 * centre, far_out, -far_out])
    main, others = _search_near_and_far(fits, searched, seed)
    modes = np.hstack([main.w, others])
    if not (others.size and density.drawn.size):
        return Modes(main, fits.weigh(modes, centre, np.ones(1)), nuisance)
    steady, modes = _steady_modes(fits, modes, searched)
    if modes.shape[1] == 1:
        return Modes(main, steady, nuisance)
    # The searched values carry next to no weight, but keep the modes that exist only there.
    held = np.hstack([nuisance.draw(_WEIGHED_DRAWS, seed, "modes")[0], searched])
    weights = np.where(np.arange(held.shape[1]) < _WEIGHED_DRAWS, 1 / _WEIGHED_DRAWS, 1e-30)
    weighed = fits.weigh(modes, held, weights)
    _, changing, nuisance = _along_lines(fits, Modes(main, weighed, nuisance))
    first, second = sorted([changing, steady], key=lambda each: each.share, reverse=True)
    return Modes(main, first.joined(second), nuisance)


def with_missed_modes(
    density: PosteriorDensity, modes: Modes, suspects: Array, weights: Array, least_moment: float
) -> Modes | None:
    """`modes` and the new ones to which latent `suspects` (d, S) lead, or None if none matters.

    `weights` (S,) are the shares of θ's prior for which the suspects' own θ stand.
    """
    fits, known = Multistart(density, density.free), np.hstack([modes.main.w, modes.secondary.w])
    share = fits.follow(np.hstack([known, suspects]), suspects).share[known.shape[1] :]
    missed = suspects[:, share.max(axis=1) > _COMMON]
    found = fits.weigh(np.hstack([modes.main.w, missed]), suspects, weights)
    if found.moment <= least_moment:
        return None
    return _along_lines(fits, modes._replace(secondary=modes.secondary.joined(found)))
