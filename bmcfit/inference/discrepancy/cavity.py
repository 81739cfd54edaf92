"""What the data tell of an effect, without its own prior: its cavity distribution.

An *effect* is a set of unknowns u with one prior standard deviation τ, its *size*. With the rest of
the model held, the data give u a precision p_j and a mean m_j along each of some axes. The
likelihood of the size is then

    R(τ) = Π_j (1 + τ² p_j)^(−1/2) exp(−½ m_j² p_j / (1 + τ² p_j)),

and the posterior mean of u_j is κ_j m_j, with the shrinkage factor κ = τ² p / (1 + τ² p).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, blocks
from bmcfit.inference.discrepancy.linear import LinearFit

# Guards. With the floor on the precision, an effect that no data see gets the rms of its prior.
_LEAST_PRECISION, _LEAST_SHARE = 1e-6, 1e-9
# A limit of memory.
_AXES_AT_ONCE = 8192


class RandomEffect(NamedTuple):
    kind: str | None
    """Such as "normalization", or None if its size has a prior of its own."""
    columns: IntArray | None
    """Its unknowns, or None if it is the point-to-point scatter of its experiment."""
    experiment: int
    """Whose it is, or −1 if it is shared."""
    size: float | None
    """None if it is to be learned."""
    measured: str = ""
    """Such as "capture". Effects of one kind in what measures the same form a pool."""


class SizeSums(NamedTuple):
    """Sums over each effect's axes, (S, G, T) for T trial sizes."""

    log_likelihood: Array
    """ln R"""
    chi2: Array
    """Σ m² p / (1 + τ² p)"""
    shrinkage: Array
    """Σ κ"""


class Cavity(NamedTuple):
    """Of G effects with n axes in all, under S choices of the other effects' sizes."""

    precision: Array
    """(S, n) p"""
    mean: Array
    """(S, n) m"""
    owner: IntArray
    """(n,) ascending: the effect of each axis."""

    def sums(self, sizes: Array) -> SizeSums:
        """At the trial `sizes` (S, G, T). Their first axis may have the length 1."""
        totals = np.zeros((3, len(self.precision), *sizes.shape[1:]))
        for part in blocks(len(self.owner), _AXES_AT_ONCE):
            owner, precision = self.owner[part], self.precision[:, part, None]
            ratio = sizes[:, owner] ** 2 * precision
            kept = 1 / (1 + ratio)
            terms = np.log(kept), self.mean[:, part, None] ** 2 * precision * kept, ratio * kept
            firsts = np.flatnonzero(np.diff(owner, prepend=-1))
            for total, term in zip(totals, terms, strict=True):
                total[:, owner[firsts]] += np.add.reduceat(term, firsts, axis=1)
        log_kept, chi2, shrinkage = totals
        return SizeSums(0.5 * (log_kept - chi2), chi2, shrinkage)


def cavity_at(fit: LinearFit, effects: Sequence[RandomEffect], sizes: Array) -> Cavity:
    """Of some effects of one kind, which have the `sizes` (G,) in this fit."""
    if effects[0].columns is None:
        # Each point is taken for an axis, which is exact to first order in a change of size.
        pairs = [fit.by_point(each.experiment) for each in effects]
        information, score = (np.concatenate(part)[None] for part in zip(*pairs, strict=True))
        owner = np.repeat(np.arange(len(pairs)), [len(pair[0]) for pair in pairs])
        return _without_own(information, score, owner, sizes[None])
    rows, owner = _unknowns(effects)
    return _on_axes(fit.information(rows)[None], fit.score[None, rows], owner, sizes[None])


def cavities(
    fit: LinearFit, effects: Sequence[RandomEffect], fitted: Array, sizes: Array
) -> tuple[Cavity, Array]:
    """For each row of `sizes` (S, G), from a fit with the sizes `fitted`. Also ln p(y | sizes).

    Without these effects, the information A = Xᵀ W X is their posterior precision less their
    prior's. With the sizes D and H = 1 + D A D, it becomes D⁻¹ (1 − H⁻¹) D⁻¹. The evidence (S,) is
    relative to that without them.
    """
    rows, owner = _unknowns(effects)
    precision = np.linalg.inv(fit.covariance[np.ix_(rows, rows)])
    information = precision - np.diag(fitted[owner] ** -2.0)
    scale, identity = sizes[:, owner], np.eye(len(rows))
    outer, score = scale[:, :, None] * scale[:, None], scale * (precision @ fit.mean[rows])
    hessian = identity + information * outer
    inverse = np.linalg.inv(hessian)
    mean = np.einsum("sij,sj->si", inverse, score)
    log_evidence = 0.5 * (np.vecdot(mean, score) - np.linalg.slogdet(hessian)[1])
    return _on_axes((identity - inverse) / outer, mean / scale, owner, sizes), log_evidence


def _unknowns(effects: Sequence[RandomEffect]) -> tuple[IntArray, IntArray]:
    """The effects' unknowns in a row, and the effect that each belongs to."""
    columns = [each.columns for each in effects if each.columns is not None]
    return np.concatenate(columns), np.repeat(np.arange(len(columns)), list(map(len, columns)))


def _on_axes(information: Array, score: Array, owner: IntArray, sizes: Array) -> Cavity:
    """From Xᵀ W X (S, n, n) and Xᵀ W r (S, n), on the eigenvectors of each effect's own block."""
    counts = np.bincount(owner)
    eigenvalues, turned = np.empty_like(score), np.empty_like(score)
    for count in set(counts.tolist()):
        axes = np.flatnonzero(counts[owner] == count).reshape(-1, count)
        own_blocks = information[:, axes[:, :, None], axes[:, None]]
        eigenvalues[:, axes], vectors = np.linalg.eigh(own_blocks)
        turned[:, axes] = np.einsum("sgij,sgi->sgj", vectors, score[:, axes])
    return _without_own(eigenvalues, turned, owner, sizes)


def _without_own(information: Array, score: Array, owner: IntArray, sizes: Array) -> Cavity:
    """W holds each effect's own variance τ², so that the information is 1/(1/p + τ²)."""
    information = np.maximum(information, _LEAST_PRECISION)
    share = np.maximum(1 - information * sizes[:, owner] ** 2, _LEAST_SHARE)
    return Cavity(information / share, score / information, owner)
