"""The covariance matrix that the terms of MF33 add up to, on one grid of intervals."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from bmcfit.arrays import Array, relative
from bmcfit.formats.endf.covariances import Block, Span, as_block, own_terms, terms_between
from bmcfit.formats.endf.tape import Material, Section

_ABSOLUTE = (0, 8, 9)
"""The LB of variances in b². Those of 8 and 9 are taken for the mean over each whole interval."""
_STEP = 0.05
"""In ln E: where a relative covariance follows the cross sections, it is constant over this."""


def derivations(material: Material, reaction: int, span: Span) -> list[Section]:
    """The reaction's NC terms that reach into the span."""
    terms = own_terms(material, reaction, "nc")
    return [term for term in terms if term["E1"] < span.high and span.low < term["E2"]]


def involved(material: Material, reactions: Sequence[int], span: Span) -> list[int]:
    """These reactions, and then the others from which their covariances are derived."""
    terms = (term for mt in reactions for term in derivations(material, mt, span))
    parts = (int(mt) for term in terms for mt in term.get("XMT", ()))
    return list(dict.fromkeys([*reactions, *parts]))


def even_bounds(span: Span) -> Array:
    return np.geomspace(*span, int(np.log(span.high / span.low) / _STEP) + 2)


def bounds_of(material: Material, reactions: Sequence[int], span: Span) -> Array:
    """Intervals of the span on which these reactions' relative covariances are constant."""
    derived = [term for mt in reactions for term in derivations(material, mt, span)]
    ends = [np.array(span), *(np.array([term["E1"], term["E2"]], float) for term in derived)]
    follows = bool(derived)
    for pair in product(involved(material, reactions, span), repeat=2):
        for block, is_absolute in _blocks(material, *pair):
            ends += [block.rows, block.columns]
            follows |= is_absolute
    bounds = np.unique(np.concatenate([*ends, even_bounds(span)] if follows else ends))
    return bounds[(span.low <= bounds) & (bounds <= span.high)]


def relative_covariance(
    material: Material, reactions: Sequence[int], bounds: Array, means: Mapping[int, Array]
) -> Array:
    """Over the intervals of the first reaction, then those of the second, and so on.

    `means` has the cross section in each interval, of every reaction that is `involved`.
    """
    span, middle = Span(bounds[0], bounds[-1]), (bounds[1:] + bounds[:-1]) / 2
    parts, size = involved(material, reactions, span), len(middle)
    explicit = np.zeros((len(parts), size, len(parts), size))
    for (i, first), (j, second) in product(enumerate(parts), repeat=2):
        for block, is_absolute in _blocks(material, first, second):
            matrix = block.at(middle)
            if is_absolute:
                matrix = relative(matrix, np.outer(means[first], means[second]))
            explicit[i, :, j] += matrix
            if i != j:
                explicit[j, :, i] += matrix.T
    # σ = Σ C σ′ gives δσ/σ = Σ (C σ′/σ) δσ′/σ′.
    shares = np.eye(len(reactions), len(parts))[:, :, None].repeat(size, axis=2)
    for row, mt in zip(shares, reactions, strict=True):
        for term in derivations(material, mt, span):
            inside = (float(term["E1"]) < middle) & (middle < float(term["E2"]))
            for factor, other in zip(term.get("C", ()), map(int, term.get("XMT", ())), strict=True):
                share = float(factor) * relative(means[other], means[mt])
                row[parts.index(other)] += inside * share
    whole = np.einsum("api,piqj,bqj->aibj", shares, explicit, shares, optimize=True)
    return np.asarray(whole).reshape(len(reactions) * size, -1)


def between_materials(
    material: Material, reaction: int, energies: Array, mat: int, other: int, others: Array
) -> Array:
    """The explicit relative covariance (energies, others) of a reaction with one of `mat`."""
    blocks = (block for block, absolute in _blocks(material, reaction, other, mat) if not absolute)
    zeros = np.zeros((len(energies), len(others)))
    return sum((block.at(energies, others) for block in blocks), zeros)


def _blocks(
    material: Material, first: int, second: int, mat: int = 0
) -> Iterator[tuple[Block, bool]]:
    """The explicit terms that the first reaction's section lists, and whether each is in b²."""
    for term in terms_between(material, first, second, "ni", mat):
        if term["LB"] in _ABSOLUTE:
            keys = ("E", "F") if term["LB"] else ("Ek", "Fk")
            bounds, values = (np.array(term[key], float) for key in keys)
            yield Block(bounds, bounds, np.diag(values[:-1])), True
        else:
            yield as_block(term), False
