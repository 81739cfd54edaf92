"""Cross-section covariances in MF33: taking an energy range out, and putting a matrix in.

A section holds a subsection for each reaction with which it is correlated, of its own material or
of another (MAT1). A subsection is a sum of explicit terms (NI), and may derive its reaction from
others over a range of energies (NC).
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, combinations_with_replacement, pairwise, product
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray, relative
from bmcfit.formats.endf.curves import Tab1
from bmcfit.formats.endf.tape import LOWEST_ENERGY, Material, Section
from bmcfit.formats.endf.unresolved import upper_triangle
from bmcfit.formats.endf.writing import rounded


class Span(NamedTuple):
    low: float
    high: float

    def cut(self, bounds: Array) -> Array:
        """The bounds, with this span's ends where they fall among them."""
        return np.union1d(bounds, [end for end in self if bounds[0] < end < bounds[-1]])

    def outside(self, bounds: Array) -> Array:
        """0 for each interval in this span, and 1 for the others."""
        return ((bounds[1:] <= self.low) | (bounds[:-1] >= self.high)).astype(float)


_NOWHERE = Span(0.0, 0.0)


class Block(NamedTuple):
    """Relative covariances that are constant on each pair of intervals."""

    rows: Array
    columns: Array
    """The bounds of the intervals."""
    matrix: Array

    def without(self, rows: Span, columns: Span) -> "Block":
        """With zeros in the rows of one span and in the columns of another."""
        first, second = rows.cut(self.rows), columns.cut(self.columns)
        matrix = self.matrix[np.ix_(_within(self.rows, first), _within(self.columns, second))]
        return Block(first, second, matrix * np.outer(rows.outside(first), columns.outside(second)))

    def widened(self, span: Span) -> "Block":
        """With intervals of zeros that reach to this span's ends."""
        rows, columns = (
            np.union1d(bounds, [min(span.low, bounds[0]), max(span.high, bounds[-1])])
            for bounds in (self.rows, self.columns)
        )
        top, left = rows.searchsorted(self.rows[0]), columns.searchsorted(self.columns[0])
        height, width = self.matrix.shape
        matrix = np.zeros((len(rows) - 1, len(columns) - 1))
        matrix[top : top + height, left : left + width] = self.matrix
        return Block(rows, columns, matrix)

    def at(self, energies: Array, others: Array | None = None) -> Array:
        """The covariance of these energies with themselves or others: zero beyond the bounds."""
        rows = self.rows.searchsorted(energies, "right")
        columns = self.columns.searchsorted(energies if others is None else others, "right")
        return np.pad(self.matrix, 1)[np.ix_(rows, columns)]

    def diagonal(self) -> Tab1:
        """The covariance between equal energies."""
        bounds = _shared(self.rows, self.columns)
        values = self.matrix[_within(self.rows, bounds), _within(self.columns, bounds)]
        return Tab1.steps(bounds, values)

    def term(self, symmetric: bool) -> Section:
        """As an explicit term: LB=5 holds an upper triangle, and LB=6 a whole matrix."""
        matrix = self.matrix + 0.0  # Turns −0 into 0.
        if symmetric:
            bounds = {"NE": len(self.rows), "E": self.rows.tolist()}
            return {"LB": 5, "LS": 1, **bounds, "F": upper_triangle(matrix)}
        sizes = {"NER": len(self.rows), "NEC": len(self.columns)}
        bounds = {"ER": self.rows.tolist(), "EC": self.columns.tolist()}
        return {"LB": 6, **sizes, **bounds, "F": matrix.tolist()}


class FactorRows(NamedTuple):
    """A material's rows of F, where F Fᵀ is the relative covariance of one or several materials."""

    mat: int
    bounds: Array
    rows: Mapping[int, Array]
    """By ascending MT, (intervals, rank)."""

    @property
    def middles(self) -> Array:
        return (self.bounds[1:] + self.bounds[:-1]) / 2

    def opening(self, mt: int) -> int:
        """The first interval above the reaction's threshold. Those below are not written."""
        return int(self.rows[mt].any(axis=1).argmax())


def lumps(material: Material) -> dict[int, list[int]]:
    """The reactions that have a covariance only as a sum, by the MT of that sum."""
    found: dict[int, list[int]] = {}
    for reaction, section in material.files.get(33, {}).items():
        if section["MTL"]:
            found.setdefault(section["MTL"], []).append(reaction)
    return found


def check_terms(material: Material) -> None:
    """Refuse a second table where ENDF-6 has only one, which the parser lets pass."""
    for reaction, section in material.files.get(33, {}).items():
        terms = (term for part in section.get("subsection", ()) for term in _terms(part, "ni"))
        if any(term["LB"] <= 2 and term["LT"] for term in terms):
            cause = f"in MF33/MT{reaction}, a term with LB of 0 to 2 has an LT other than 0"
            raise material.error(cause, material.line(33, reaction))


def remove_orphans(material: Material) -> list[int]:
    """Drop what refers to a reaction with no cross section or no variance, and say which those are.

    A tape that was cut down to a few reactions has such references, and ERRORR stops at them.
    """
    file, known = material.files.get(33, {}), {*material.files.get(3, ()), *lumps(material)}
    lost = set(file) - known
    for reaction in lost:
        material.remove(33, reaction)
    for section in list(file.values()):
        parts = []
        for part in section.get("subsection", ()):
            if _is_of(part, material) and part["MT1"] not in file:
                lost.add(part["MT1"])
                continue
            derived = [_only(term, file) for term in _terms(part, "nc")]
            derived = [term for term in derived if term["LTY"] or term["NCI"]]
            parts.append(_with_terms(part, derived, _terms(part, "ni")))
        _put_subsections(material, section, parts)
    return sorted(lost)


def remove_range(material: Material, reactions: Collection[int], span: Span, mat: int = 0) -> None:
    """Leave these reactions no variance in the span, and no correlation with anything else.

    With a `mat`, they are that other material's reactions.
    """
    own = () if mat else reactions
    for reaction, section in list(material.files.get(33, {}).items()):
        parts = []
        for part in section.get("subsection", ()):
            rows = span if reaction in own else _NOWHERE
            columns = span if _is_of(part, material, mat) and part["MT1"] in reactions else _NOWHERE
            symmetric = _is_of(part, material) and part["MT1"] == reaction
            explicit = [_cleared(term, rows, columns, symmetric) for term in _terms(part, "ni")]
            derived = []
            for term in _terms(part, "nc"):
                involved = [reaction, *map(int, term.get("XMT", ()))]
                is_cut = any(mt in own for mt in involved)
                derived += _outside(material, term, span) if is_cut else [term]
            parts.append(_with_terms(part, derived, explicit))
        _put_subsections(material, section, parts)


def put_matrix(material: Material, own: FactorRows, others: Sequence[FactorRows] = ()) -> None:
    """Add the covariance of the material's reactions with each other, and with other materials'.

    If each of those is written in the same way, the tapes together are positive semi-definite.
    """
    size, whole = len(own.middles), _whole(material)
    starts = {mt: own.opening(mt) for mt in own.rows}

    def term(mt: int, columns: Array, matrix: Array, symmetric: bool = False) -> Section:
        block = Block(own.bounds[starts[mt] :], columns, matrix)
        return block.widened(whole).term(symmetric)

    errors = {mt: np.zeros(size) for mt in own.rows}
    for other in others:
        remove_range(material, other.rows, Span(*other.bounds[[0, -1]].tolist()), other.mat)
        for (mt, rows), (mt1, columns) in product(own.rows.items(), other.rows.items()):
            # Both tapes hold this block. In one order of operations, they get the same digits.
            exact = rows @ columns.T if own.mat < other.mat else (columns @ rows.T).T
            matrix, start = rounded(exact), other.opening(mt1)
            errors[mt] += _correlation_errors(matrix - exact, rows, columns)
            add_term(
                material,
                mt,
                mt1,
                term(mt, other.bounds[start:], matrix[starts[mt] :, start:]),
                other.mat,
            )
    matrix = semidefinite(
        np.vstack([own.rows[mt][start:] for mt, start in starts.items()]),
        np.concatenate([errors[mt][start:] for mt, start in starts.items()]),
    )
    ends = accumulate((size - start for start in starts.values()), initial=0)
    places = {mt: slice(*pair) for mt, pair in zip(starts, pairwise(ends), strict=True)}
    for mt, mt1 in combinations_with_replacement(starts, 2):
        block = matrix[places[mt], places[mt1]]
        add_term(material, mt, mt1, term(mt, own.bounds[starts[mt1] :], block, mt == mt1))


def list_reactions(material: Material, reactions: Iterable[int]) -> None:
    """Give these reactions a section, if only of zeros: ERRORR applies MF32 to no others."""
    for mt in reactions:
        if mt not in material.files.get(33, ()):
            add_term(material, mt, mt, _zeros(material))


def add_term(material: Material, first: int, second: int, term: Section, mat: int = 0) -> None:
    """Add an explicit term or a derivation to the covariance between two reactions.

    With a `mat`, the second is that other material's.
    """
    section = material.files.get(33, {}).get(first) or material.new_section(33, first, MTL=0)
    parts = list(section.get("subsection", ()))
    blank = {"XMF1": 0.0, "XLFS1": 0.0, "MAT1": mat, "MT1": second}
    found = [k for k, part in enumerate(parts) if _partner(part) == _partner(blank)]
    part = parts.pop(found[0]) if found else blank
    derived, explicit = _terms(part, "nc"), _terms(part, "ni")
    if "LTY" in term:
        derived = sorted([*derived, term], key=lambda each: float(each["E1"]))
    else:
        explicit.append(term)
    parts.append(_with_terms(part, derived, explicit))
    # The reaction's own subsection comes first, and the others in order of MAT1 and MT1.
    parts.sort(key=lambda part: (_partner(part)[:2] != (0, first), _partner(part)))
    _put_subsections(material, section, parts)


def own_terms(material: Material, reaction: int, kind: str) -> list[Section]:
    """The terms, "nc" or "ni", of a reaction's covariance with itself."""
    return terms_between(material, reaction, reaction, kind)


def terms_between(
    material: Material, reaction: int, other: int, kind: str, mat: int = 0
) -> list[Section]:
    """Those that a reaction's section has for its covariance with another, of `mat` if given."""
    parts = material.files.get(33, {}).get(reaction, {}).get("subsection", ())
    own = (part for part in parts if _is_of(part, material, mat) and part["MT1"] == other)
    return [term for part in own for term in _terms(part, kind)]


def variances(material: Material, reaction: int) -> Iterator[Tab1]:
    """What each explicit term adds to the variance: in b² for LB = 0, 8 and 9, or else relative."""
    for term in own_terms(material, reaction, "ni"):
        if term["LB"] in (0, 1, 8, 9):
            bounds, values = _floats(term, *(("E", "F") if term["LB"] >= 8 else ("Ek", "Fk")))
            yield Tab1.steps(bounds, values[:-1])
        else:
            yield as_block(term).diagonal()


def _put_subsections(material: Material, section: Section, parts: list[Section]) -> None:
    """A section that they would not change keeps its text. No subsection may be empty."""
    if parts != list(section.get("subsection", ())):
        zeros = [_zeros(material)]
        parts = [
            part if part["NC"] + part["NI"] else _with_terms(part, [], zeros) for part in parts
        ]
        material.put(section | {"subsection": parts, "NL": len(parts)})


def _whole(material: Material) -> Span:
    """The energies that ENDF-6 wants each of a material's covariance grids to span."""
    return Span(LOWEST_ENERGY, float(material.header["EMAX"]))


def _zeros(material: Material) -> Section:
    bounds = np.array(_whole(material))
    return Block(bounds, bounds, np.zeros((1, 1))).term(symmetric=True)


def _partner(part: Section) -> tuple[int, int, int]:
    """The MAT, MT and MF of a subsection's other reaction. A MAT of 0 is the material's own."""
    return part["MAT1"], part["MT1"], int(part["XMF1"]) or 3


def semidefinite(factor: Array, further_errors: Array | float = 0.0) -> Array:
    """F Fᵀ in ENDF's digits, with variances raised just enough that no eigenvalue is negative.

    If it is part of a larger matrix, `further_errors` are the `_correlation_errors` of the rest.
    """
    exact = factor @ factor.T
    exact = (exact + exact.T) / 2
    matrix = rounded(exact)
    # By Gershgorin's theorem, a row's summed rounding error is the most that its variance needs.
    # The constant covers that variance's own rounding.
    margin = _correlation_errors(matrix - exact, factor, factor) + further_errors + 1e-5
    np.fill_diagonal(matrix, rounded(np.diag(exact) * (1 + margin)))
    return matrix


def _correlation_errors(errors: Array, rows: Array, columns: Array) -> Array:
    """Σ_j |error_ij| / (σ_i σ_j) for each row i of a block, given the factors of its two sides."""
    first, second = (relative(np.ones(len(f)), np.linalg.norm(f, axis=1)) for f in (rows, columns))
    return np.asarray(first * (np.abs(errors) @ second))


def _is_of(part: Section, material: Material, mat: int = 0) -> bool:
    """Whether a subsection's other reaction is a cross section of `mat`, or else of its own."""
    numbers = (mat,) if mat else (0, material.header["MAT"])
    return part["MAT1"] in numbers and int(part["XMF1"]) in (0, 3)


def _terms(part: Section, kind: str) -> list[Section]:
    return list(part.get(f"{kind}_subsection", ()))


def _with_terms(part: Section, derived: list[Section], explicit: list[Section]) -> Section:
    if (derived, explicit) == (_terms(part, "nc"), _terms(part, "ni")):
        return part
    counts = {"NC": len(derived), "NI": len(explicit)}
    return {**part, **counts, "nc_subsection": derived, "ni_subsection": explicit}


def _within(bounds: Array, finer: Array) -> IntArray:
    """Which interval of `bounds` each one of `finer` lies in."""
    return (bounds.searchsorted(finer[:-1], "right") - 1).clip(0, len(bounds) - 2)


def _shared(first: Array, second: Array) -> Array:
    """The bounds of both grids, as far as both reach."""
    joint = np.union1d(first, second)
    low, high = max(first[0], second[0]), min(first[-1], second[-1])
    return np.asarray(joint[(low <= joint) & (joint <= high)])


def _floats(term: Section, *keys: str) -> Iterator[Array]:
    return (np.array(term[key], dtype=float) for key in keys)


def _only(term: Section, reactions: Collection[int]) -> Section:
    """A derivation (NC) without its shares of any other reactions."""
    if term["LTY"]:
        return term
    kept = [index for index, mt in enumerate(term["XMT"]) if int(mt) in reactions]
    return term | {key: [term[key][i] for i in kept] for key in ("C", "XMT")} | {"NCI": len(kept)}


def _outside(material: Material, term: Section, span: Span) -> list[Section]:
    """What is left of a derivation (NC)."""
    low, high = float(term["E1"]), float(term["E2"])
    if high <= span.low or span.high <= low:
        return [term]
    if term["LTY"]:
        bounds, weights = _steps_without(span, *_floats(term, "E", "WE"))
        return [term | {"NEI": len(bounds), "E": bounds.tolist(), "WE": weights.tolist()}]
    pieces = (low, min(high, span.low)), (max(low, span.high), high)
    # A piece lists only the reactions that have opened, since checkers hold few in all.
    firsts = {mt: section["xstable"]["E"][0] for mt, section in material.files[3].items()}
    left = []
    for start, end in pieces:
        opened = [mt for mt in map(int, term["XMT"]) if firsts.get(mt, 0.0) < end]
        if start < end and opened:
            left.append(_only(term, opened) | {"E1": start, "E2": end})
    return left


def _steps_without(span: Span, bounds: Array, values: Array) -> tuple[Array, Array]:
    """A table of one value an interval and a last of 0, made zero in the span."""
    cut = span.cut(bounds)
    return cut, np.append(values[_within(bounds, cut)] * span.outside(cut), 0.0) + 0.0


def _cleared(term: Section, rows: Span, columns: Span, symmetric: bool) -> Section:
    """An explicit term (NI), made zero in these rows and in these columns."""
    kind, span = term["LB"], columns if rows == _NOWHERE else rows
    if span == _NOWHERE:
        return term
    if kind in (8, 9):
        old, values = _floats(term, "E", "F")
        bounds, values = _steps_without(span, old, values)
        if kind == 8:
            # This variance is in proportion to the width of its interval.
            values[:-1] *= np.diff(old)[_within(old, bounds)] / np.diff(bounds)
        return term | {"NP": len(bounds), "E": bounds.tolist(), "F": values.tolist()}
    if kind == 0 or (kind == 2 and rows == columns):
        bounds, values = _steps_without(span, *_floats(term, "Ek", "Fk"))
        return term | {"NP": len(bounds), "Ek": bounds.tolist(), "Fk": values.tolist()}
    block = as_block(term)
    cleared = block.without(rows, columns)
    if np.array_equal(cleared.matrix, block.matrix):
        return term
    return cleared.term(symmetric and np.array_equal(cleared.matrix, cleared.matrix.T))


def as_block(term: Section) -> Block:
    """The matrix of a relative term: LB from 1 to 6.

    LB=1 is diag(F_k), LB=2 is F_k F_k′, and LB=3 is F_k F_l on two grids. LB=4 is F_k F_l F_l′
    where both energies lie in the interval k. LB=5 and LB=6 list the matrix itself.
    """
    kind = term["LB"]
    if kind == 6:
        return Block(*_floats(term, "ER", "EC", "F"))
    if kind == 5:
        (bounds,) = _floats(term, "E")
        if not term["LS"]:
            return Block(bounds, bounds, *_floats(term, "F"))
        matrix = np.zeros((len(bounds) - 1, len(bounds) - 1))
        matrix[np.triu_indices(len(matrix))] = [float(v) for row in term["F"] for v in row]
        return Block(bounds, bounds, matrix + np.triu(matrix, 1).T)
    bounds, values = _floats(term, "Ek", "Fk")
    if kind <= 2:
        matrix = np.diag(values[:-1]) if kind == 1 else np.outer(values[:-1], values[:-1])
        return Block(bounds, bounds, matrix)
    others, factors = _floats(term, "El", "Fl")
    if kind == 3:
        return Block(bounds, others, np.outer(values[:-1], factors[:-1]))
    joint = _shared(bounds, others)
    block, factor = _within(bounds, joint), factors[_within(others, joint)]
    shared = np.where(block[:, None] == block, values[block], 0.0)
    return Block(joint, joint, shared * np.outer(factor, factor))
