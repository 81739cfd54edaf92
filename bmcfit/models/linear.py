"""The `linear` model: σ = σ⁰ + Σ (∂σ/∂x_j)(x_j − x⁰_j), from a table by reaction and energy."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.deck.sources import Sources
from bmcfit.deck.tables import (
    energy_columns,
    header_error,
    in_unit,
    ordered_bins,
    read_file,
    without_numbers,
)
from bmcfit.deck.variables import Quantity
from bmcfit.errors import InputError
from bmcfit.formats.tables.headings import split_heading
from bmcfit.formats.tables.table import Table
from bmcfit.formats.units import SAME_ENERGY
from bmcfit.inference.problem import Stage
from bmcfit.models.base import Model, Reaction
from bmcfit.models.keys import COMMON_KEYS, read_masses, with_details
from bmcfit.models.reactions import split_reaction

KEYS = (*COMMON_KEYS, "table", "sensitivities", "reference", "parameters")


class Tabulated(NamedTuple):
    """One reaction in G groups, or at G points where `low` equals `high`."""

    low: Array
    high: Array
    terms: Array
    """(G, 1 + inputs): σ⁰ in barn, and then its derivatives."""

    @property
    def pointwise(self) -> bool:
        return bool(self.low[0] == self.high[0])

    def at(self, energies: Array) -> Array:
        """The terms at these energies: constant in a group, and linear in E between points."""
        if self.pointwise:
            return np.column_stack([np.interp(energies, self.low, each) for each in self.terms.T])
        # A bound belongs to the group above it.
        group = np.searchsorted(self.low[1:], energies * (1 + SAME_ENERGY), side="right")
        return self.terms[group]


class Plane(NamedTuple):
    """A Stage: `outputs` (K, 1) at `point` (p, 1), with `slopes` (K, p)."""

    outputs: Array
    point: Array
    slopes: Array

    def __call__(self, values: Array) -> Array:
        return self.outputs + self.slopes @ (values - self.point)

    def linearise(self, values: Array) -> tuple[Array, Array]:
        shape = (*self.slopes.T.shape, values.shape[1])
        return self(values), np.broadcast_to(self.slopes.T[:, :, None], shape)


class LinearModel(Model):
    straight = True

    def __init__(
        self,
        masses: Mapping[str, float],
        inputs: Mapping[str, Quantity],
        tables: Mapping[Reaction, Tabulated],
    ) -> None:
        """Each input's default is its x⁰."""
        super().__init__(masses)
        self._inputs, self._tables = inputs, tables
        self.kinks = sorted({e for low, high, _ in tables.values() for e in np.append(low, high)})

    def quantities(
        self, reactions: Collection[Reaction], declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        for nuclide, name in reactions:
            if (nuclide, name) not in self._tables:
                given = ", ".join(each.name for each in self._tables if each.nuclide == nuclide)
                raise InputError(
                    f"the model's table has no {name}, only {given or 'other nuclides'}"
                )
        return self._inputs

    def partials(self, nuclide: str, names: Collection[str]) -> list[str]:
        """All that the table has, so that asking for a prediction does not change the fit."""
        tabulated = [each.name for each in self._tables if each.nuclide == nuclide]
        return super().partials(nuclide, tabulated if "total" in names else names)

    def check_energies(
        self, reaction: Reaction, low: float, high: float, values: Mapping[str, float]
    ) -> None:
        first, last = self._tables[reaction].low[0], self._tables[reaction].high[-1]
        if low < first * (1 - SAME_ENERGY) or high > last * (1 + SAME_ENERGY):
            raise InputError(
                f"the model's table gives {reaction.name} from {first / 1e3:g} to {last / 1e3:g} "
                f"keV, but it is needed from {low / 1e3:g} to {high / 1e3:g} keV"
            )

    def stage(
        self,
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        parts = [self._tables[reaction].at(points) for reaction, points in energies.items()]
        terms = np.concatenate([np.empty((0, 1 + len(self._inputs))), *parts])
        reference = np.array([quantity.default for quantity in self._inputs.values()], dtype=float)
        point = np.array([fixed.get(*pair) for pair in zip(self._inputs, reference, strict=True)])
        outputs = terms[:, 0] + terms[:, 1:] @ (point - reference)
        columns = [list(self._inputs).index(name) for name in free]
        return Plane(outputs[:, None], reference[columns, None], terms[:, 1:][:, columns])


def read_linear(node: Node, sources: Sources) -> LinearModel:
    masses = read_masses(node.mapping(KEYS))
    relative = node["sensitivities"].choice(("relative", "absolute")) == "relative"
    table = read_file(node["table"], sources)
    reaction, energies, value, slopes = _columns(table)
    inputs = with_details(node, [table.headings[index] for index in slopes], table.file)
    inputs = _with_references(node["reference"], inputs, relative)

    ends = [in_unit(table, index, "eV") for index in energies]
    values = in_unit(table, value, "b")[:, None]
    derivatives = np.nan_to_num(np.array(table.numbers(slopes, blank=slopes)).T)
    if relative:
        derivatives *= values / np.array([each.default for each in inputs.values()])
    terms = np.hstack([values, derivatives])
    tables = {}
    for key, rows in _rows(table, reaction, masses).items():
        try:
            tables[key] = _tabulate([end[rows] for end in ends], terms[rows])
        except InputError as error:
            raise InputError(f"{key.name}: {error.cause}", table.position(rows[0])) from None
    return LinearModel(masses, inputs, tables)


def _columns(table: Table) -> tuple[int, list[int], int, list[int]]:
    """Where the reaction, the energies, the cross section and the sensitivities stand."""
    names = [split_heading(heading)[0] for heading in table.headings]
    energies = energy_columns(table)
    if len(energies) not in (1, 2) or "reaction" not in names or "cross_section" not in names:
        raise header_error(
            table,
            "expected a header with reaction, energy_keV (or energy_low_keV and energy_high_keV), "
            "cross_section_b, and each parameter's name",
        )
    reaction, value = names.index("reaction"), names.index("cross_section")
    slopes = [i for i, name in enumerate(names) if name and i not in (reaction, value, *energies)]
    # A column of words holds remarks, and an empty one zeros.
    has_words = without_numbers(table)
    slopes = [index for index in slopes if not has_words.get(index)]
    if not slopes:
        raise header_error(
            table, "expected a column of sensitivities, headed by a parameter's name"
        )
    return reaction, energies, value, slopes


def _with_references(
    node: Node, inputs: dict[str, Quantity], relative: bool
) -> dict[str, Quantity]:
    """`node` gives the values at which the table was calculated: one for all, or one each."""
    found = {}
    for name, quantity in inputs.items():
        item = node.mapping(inputs)[name] if node.is_mapping else node
        found[name] = quantity._replace(default=item.quantity(quantity.unit))
        if relative and found[name].default == 0:
            raise item.error("relative sensitivities need a reference other than zero")
    return found


def _rows(table: Table, column: int, nuclides: Collection[str]) -> dict[Reaction, list[int]]:
    rows: dict[Reaction, list[int]] = {}
    for row, text in enumerate(table.text(column)):
        try:
            nuclide, name = split_reaction(text, nuclides)
            if not nuclide and len(nuclides) > 1:
                raise InputError(f"'{text}' needs its nuclide, as in {next(iter(nuclides))}.{name}")
        except InputError as error:
            raise InputError(error.cause, table.position(row, column)) from None
        rows.setdefault(Reaction(nuclide or next(iter(nuclides)), name), []).append(row)
    return rows


def _tabulate(ends: list[Array], terms: Array) -> Tabulated:
    if len(ends) == 1:
        order = np.argsort(ends[0])
        energies = ends[0][order]
        if (repeated := np.diff(energies) == 0).any():
            raise InputError(f"{energies[repeated.argmax()]:g} eV is listed twice")
        return Tabulated(energies, energies, terms[order])
    low, high, order = ordered_bins(*ends)
    if (gap := low[1:] > high[:-1] * (1 + SAME_ENERGY)).any():
        at = gap.argmax()
        raise InputError(f"no group covers {high[at]:g} to {low[at + 1]:g} eV")
    return Tabulated(low, high, terms[order])
