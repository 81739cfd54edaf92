"""Cross sections in MF3: tables with an interpolation law for each interval."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.formats.endf.tape import Material, Section

TOTAL, ELASTIC, INELASTIC, FISSION, CAPTURE = 1, 2, 4, 18, 102
NAMES = {TOTAL: "total", ELASTIC: "elastic", INELASTIC: "inelastic"}
NAMES |= {FISSION: "fission", CAPTURE: "capture"}
LEVEL_ZERO = 50
"""Scattering to the n-th level is MT = 50 + n."""
CONSTANT, LINEAR = 1, 2
_SMALL_STEP = 0.02
"""In ln E. Straight lines between such points follow 1/v to 4 parts in 10⁵."""

FIRST_CHANCE_FISSION, ABSORPTION = 19, 27
LEVELS = range(51, 92)
"""Scattering to each level, and last to the continuum."""

_SUBDIVIDED: dict[int, Collection[int]] = {
    INELASTIC: LEVELS,
    16: range(875, 892),
    FISSION: (FIRST_CHANCE_FISSION, 20, 21, 38),
    **{103 + index: range(600 + 50 * index, 650 + 50 * index) for index in range(5)},
}
"""Reactions that are partial ones themselves unless a material gives their parts."""
_DISAPPEARANCE = (*range(102, 118), 155, 182, 191, 192, 193, 197, *range(600, 850))
SUMS: dict[int, Collection[int]] = {
    TOTAL: range(2, 892),
    3: range(3, 892),
    ABSORPTION: (FISSION, *_SUBDIVIDED[FISSION], *_DISAPPEARANCE),
    101: _DISAPPEARANCE,
    **_SUBDIVIDED,
}
"""The redundant reactions, each with the partial ones that it adds up."""
_PARTIAL = {2, 4, 5, 11, *range(16, 27), *range(28, 39), *range(41, 46), *LEVELS}
_PARTIAL |= {*range(102, 118), *range(152, 201), *range(600, 850), *range(875, 892)}


def partial_reactions(present: Collection[int]) -> list[int]:
    """Those of a material's reactions that add up to its total, each counted once.

    As in processing codes, parts are trusted over their sum.
    """
    given = _PARTIAL.intersection(present)
    return sorted(mt for mt in given if given.isdisjoint(_SUBDIVIDED.get(mt, ())))


def with_sums(cross_sections: Mapping[int, Array]) -> dict[int, Array]:
    """The partial cross sections among these, and every sum of them made anew."""
    partials = {mt: cross_sections[mt] for mt in partial_reactions(cross_sections)}
    terms = {mt: [partials[p] for p in partials if p in parts] for mt, parts in SUMS.items()}
    return partials | {mt: np.sum(rows, axis=0) for mt, rows in terms.items() if rows}


class Tab1(NamedTuple):
    """A function of energy, zero outside its table. An energy that repeats marks a step."""

    energies: list[Any]
    values: list[Any]
    laws: IntArray
    """For each interval: 1 constant, 2 linear, 3 linear in ln E, 4 ln σ linear, 5 log-log."""

    @classmethod
    def linear(cls, energies: Array, values: Array) -> "Tab1":
        return cls(energies.tolist(), values.tolist(), np.full(len(energies) - 1, LINEAR))

    @classmethod
    def steps(cls, bounds: Array, values: Array) -> "Tab1":
        """With one value for each interval."""
        return cls(bounds.tolist(), [*values.tolist(), 0.0], np.full(len(values), CONSTANT))

    @classmethod
    def constant(cls, value: float) -> "Tab1":
        return cls.steps(np.array([0, np.finfo(float).max]), np.array([value]))

    @classmethod
    def read(cls, table: Section) -> "Tab1":
        laws = np.repeat(table["INT"], np.diff(table["NBT"], prepend=1))
        return cls(table["E"], table["xs"], laws)

    @property
    def table(self) -> Section:
        """As ENDF-6 has it: NBT is the last point, counted from 1, of each run of one law."""
        ends = np.flatnonzero(np.diff(self.laws, append=0))
        regions = {"NBT": (ends + 2).tolist(), "INT": self.laws[ends].tolist()}
        return {"E": self.energies, "xs": self.values, **regions}

    @property
    def grid(self) -> Array:
        return np.array(self.energies, dtype=float)

    @np.errstate(all="ignore")
    def __call__(self, energies: Array, side: Literal["left", "right"] = "right") -> Array:
        """Values at these energies. At a step, `side` says which."""
        x, y = self.grid, np.array(self.values, dtype=float)
        upper = x.searchsorted(energies, side)
        inside = (upper > 0) & (upper < len(x))
        upper = upper.clip(1, len(x) - 1)
        x0, x1, y0, y1, law = x[upper - 1], x[upper], y[upper - 1], y[upper], self.laws[upper - 1]
        logarithmic = np.log(energies / x0) / np.log(x1 / x0)
        share = np.where((law == 3) | (law == 5), logarithmic, (energies - x0) / (x1 - x0))
        share[law == CONSTANT] = 0
        geometric = (law >= 4) & (y0 * y1 > 0)
        values = np.where(geometric, y0 * (y1 / y0) ** share, y0 + (y1 - y0) * share)
        return np.where(inside, values, 0.0)

    def at(self, energy: float, side: Literal["left", "right"]) -> float:
        return float(self(np.array([energy]), side)[0])

    def reaches(self, low: float, high: float) -> bool:
        """Whether it is anywhere other than zero between these energies."""
        grid = self.grid
        inside = grid[(low < grid) & (grid < high)]
        return bool(self(inside).any() or self.at(low, "right") or self.at(high, "left"))

    def below(self, energy: float) -> "Tab1":
        """The part up to this energy, which must lie above the first."""
        count = int(self.grid.searchsorted(energy))
        exact = count < len(self.energies) and self.energies[count] == energy
        last = self.values[count] if exact else self.at(energy, "left")
        laws = np.append(self.laws, LINEAR)[:count]
        return Tab1([*self.energies[:count], energy], [*self.values[:count], last], laws)

    def above(self, energy: float) -> "Tab1":
        """The part from this energy on, which must lie below the last."""
        count = int(self.grid.searchsorted(energy, "right"))
        exact = count > 0 and self.energies[count - 1] == energy
        first = self.values[count - 1] if exact else self.at(energy, "right")
        laws = np.append(LINEAR, self.laws)[count:]
        return Tab1([energy, *self.energies[count:]], [first, *self.values[count:]], laws)

    def plus(self, constant: float, low: float, high: float) -> "Tab1":
        """With a constant added between these energies, which lie within the table."""
        inner = self.above(low).below(high)
        # A constant would bend what is straight in ln σ, so that is tabulated in small steps.
        for index in np.flatnonzero(inner.laws >= 4)[::-1].tolist():
            first, last = inner.grid[index : index + 2]
            count = int(np.log(last / first) / _SMALL_STEP)
            between = np.geomspace(first, last, count + 2)[1:-1]
            energies, values = list(inner.energies), list(inner.values)
            energies[index + 1 : index + 1] = between.tolist()
            values[index + 1 : index + 1] = inner(between).tolist()
            laws = np.insert(np.delete(inner.laws, index), index, [LINEAR] * (count + 1))
            inner = Tab1(energies, values, laws)
        curve = inner._replace(values=[float(value) + constant for value in inner.values])
        curve = self.below(low).then(curve) if low > self.grid[0] else curve
        return curve.then(self.above(high)) if high < self.grid[-1] else curve

    def then(self, upper: "Tab1") -> "Tab1":
        """This curve, and one that starts where it ends."""
        if self.values[-1] == upper.values[0]:
            laws = np.concatenate([self.laws, upper.laws])
            return Tab1(self.energies + upper.energies[1:], self.values + upper.values[1:], laws)
        laws = np.concatenate([self.laws, self.laws[-1:], upper.laws])
        return Tab1(self.energies + upper.energies, self.values + upper.values, laws)


def read_curves(material: Material) -> dict[int, Tab1]:
    """All of MF3, by MT."""
    curves = {}
    for mt, section in material.files.get(3, {}).items():
        table, line = section["xstable"], material.line(3, mt)
        ends, energies = [1, *table["NBT"]], np.array(table["E"], dtype=float)
        known_laws = all(1 <= law <= 5 for law in table["INT"])
        if ends != sorted(ends) or ends[-1] != len(energies) or not known_laws:
            cause = f"the interpolation table of MF3/MT{mt} does not fit its points"
            raise material.error(cause, line)
        if len(energies) < 2 or (np.diff(energies) < 0).any():
            raise material.error(f"the energies of MF3/MT{mt} do not ascend", line)
        curves[mt] = Tab1.read(table)
    return curves
