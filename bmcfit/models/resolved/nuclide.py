"""A nuclide's resonances, and the names by which a deck fixes or frees their parameters."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.variables import Quantity
from bmcfit.formats.endf.resonances import (
    CAPTURE_WIDTH,
    ENERGY,
    FIRST_CHANNEL,
    ResolvedRange,
    ResonanceChannel,
    SpinGroup,
)
from bmcfit.models.resolved.free_levels import FIXED, FreeLevels, is_signed

if TYPE_CHECKING:
    from bmcfit.formats.endf.curves import Tab1
    from bmcfit.formats.endf.tape import Material
    from bmcfit.models.nuclides import Target

ELASTIC_BACKGROUND = "elastic_background"
_FEWEST_DIGITS, _MOST_DIGITS = 4, 12


class LevelPlace(NamedTuple):
    """Where a level stands among a nuclide's."""

    range: int
    group: int
    level: int


def row_names(group: SpinGroup) -> list[str]:
    """Of the rows of its `levels`: E, Gg, Gn, and then such as Gn2, Gf1 and Gf2."""
    counts, names = Counter[str](), ["E", "Gg"]
    for channel in group.channels:
        symbol = "Gf" if channel.reaction == "fission" else "Gn"
        counts[symbol] += 1
        names.append(
            f"{symbol}{counts[symbol]}" if symbol == "Gf" or counts[symbol] > 1 else symbol
        )
    return names


def _rounded(energy: float, digits: int) -> str:
    """With at least all digits before the point, and no exponent."""
    digits = max(digits, len(str(int(abs(energy)))))
    return np.format_float_positional(float(f"{energy:.{digits}g}"), trim="-")


def labels_of(energies: Sequence[float]) -> list[str]:
    """Each with as many digits as tell it from the others. Equal ones get a letter each."""
    labels: dict[float, str] = {}
    left, digits = set(energies), _FEWEST_DIGITS
    while left:
        texts = {energy: _rounded(energy, digits) for energy in left}
        counts = Counter([*texts.values(), *labels.values()])
        labels |= {e: t for e, t in texts.items() if counts[t] == 1 or digits == _MOST_DIGITS}
        left, digits = left - labels.keys(), digits + 1
    repeats, seen, result = Counter(labels[e] for e in energies), Counter[str](), []
    for label in (labels[energy] for energy in energies):
        seen[label] += 1
        letter = chr(ord("a") + seen[label] - 1) if seen[label] <= 26 else f"_{seen[label]}"
        result.append(label + letter if repeats[label] > 1 else label)
    return result


class ResolvedNuclide:
    """With several nuclides in a deck, each one's names begin with its `prefix`."""

    def __init__(
        self,
        name: str,
        prefix: str,
        awr: float,
        ranges: Sequence[ResolvedRange],
        backgrounds: Mapping[str, Sequence["Tab1"]],
        material: "Material | None" = None,
        target: "Target | None" = None,
    ) -> None:
        """A tape has a `material`, and the parts of its MF3 by reaction as `backgrounds`.

        A table has the deck's `target`.
        """
        self.name, self.prefix, self.awr, self.ranges = name, prefix, awr, ranges
        self.backgrounds, self.material, self.target = backgrounds, material, target

    def group(self, place: LevelPlace) -> SpinGroup:
        return self.ranges[place.range].groups[place.group]

    def groups(self) -> Iterator[SpinGroup]:
        return (group for each in self.ranges for group in each.groups)

    def has(self, reaction: str) -> bool:
        """Whether it has any fission, or inelastic scattering, in its resolved ranges."""
        channels = (channel for group in self.groups() for channel in group.channels)
        return bool(self.backgrounds.get(reaction)) or any(c.reaction == reaction for c in channels)

    @cached_property
    def levels(self) -> dict[str, list[LevelPlace]]:
        """By label, in ascending energy. Several ranges of a tape may each hold the same level."""
        alike: dict[tuple[float, ...], list[LevelPlace]] = {}
        for number, each in enumerate(self.ranges):
            for index, group in enumerate(each.groups):
                for level, row in enumerate(group.levels.T.tolist()):
                    key = (*row, group.spin, group.channels[0].wave)
                    while key in alike and alike[key][-1].range == number:
                        key = (*key, 0)
                    alike.setdefault(key, []).append(LevelPlace(number, index, level))
        keys = sorted(alike)
        return dict(
            zip(labels_of([key[ENERGY] for key in keys]), (alike[key] for key in keys), strict=True)
        )

    def parameters(self, label: str) -> dict[str, float]:
        """A level's, by their names in a deck, in the order of `row_names`."""
        place = self.levels[label][0]
        group = self.group(place)
        names = (f"{self.prefix}{row}@{label}" for row in row_names(group))
        return dict(zip(names, group.levels[:, place.level].tolist(), strict=True))

    def locate(self, name: str) -> tuple[str, int] | None:
        """The level's label and the row, if this is the name of one of its levels' parameters."""
        label = name.rpartition("@")[2]
        names = list(self.parameters(label)) if "@" in name and label in self.levels else []
        return (label, names.index(name)) if name in names else None

    def quantity(self, name: str) -> Quantity | None:
        """None if the name is none of its own."""
        if found := self.locate(name):
            (label, row), place = found, self.levels[found[0]][0]
            signed = (
                row >= FIRST_CHANNEL
                and is_signed(self.group(place))[row - FIRST_CHANNEL, place.level]
            )
            return Quantity("eV", row >= CAPTURE_WIDTH and not signed, self.parameters(label)[name])
        return self.other_quantities.get(name)

    @cached_property
    def other_quantities(self) -> dict[str, Quantity]:
        """The radii and the background. A radius that the file does not give has no default."""
        found = {self.prefix + ELASTIC_BACKGROUND: Quantity("b", False, 0.0)}
        for channel in (c for group in self.groups() for c in group.channels):
            if channel.reaction != "fission":
                own, scattering = self._radius_names(channel)
                for names, value in (
                    (own[:1], channel.radius),
                    (scattering, channel.scattering_radius),
                ):
                    for name in names:
                        found.setdefault(name, Quantity("fm", True, value))
        return found

    @cached_property
    def _first_radius(self) -> float:
        """The scattering radius of the lowest wave."""
        neutrons = (group.channels[0] for group in self.groups())
        return min(neutrons, key=lambda channel: channel.wave).scattering_radius

    def _radius_names(self, channel: ResonanceChannel) -> tuple[list[str], list[str]]:
        """Those that may set its radius, and its scattering radius. The first declared one holds.

        Where the file makes the two radii equal, the first follows the second.
        """
        scattering = [f"{self.prefix}scattering_radius{channel.wave}"]
        if channel.scattering_radius == self._first_radius:
            scattering.append(f"{self.prefix}scattering_radius")
        is_tied = channel.radius == channel.scattering_radius
        return [f"{self.prefix}channel_radius", *(scattering if is_tied else ())], scattering

    def bind(self, fixed: Mapping[str, float], free: Mapping[str, float]) -> list[list[FreeLevels]]:
        """For each range and group: its levels with these values, and the places of `free`."""
        order, values = {name: row for row, name in enumerate(free)}, {**fixed, **free}

        def of(group: SpinGroup) -> FreeLevels:
            radii = np.array([(c.radius, c.scattering_radius) for c in group.channels]).T
            radius_inputs = np.full(radii.shape, FIXED)
            for column, channel in enumerate(group.channels):
                choices = self._radius_names(channel) if channel.reaction != "fission" else ()
                for row, names in enumerate(choices):
                    if name := next((each for each in names if each in values), None):
                        radii[row, column] = values[name]
                        radius_inputs[row, column] = order.get(name, FIXED)
            # For s waves the radius cancels from P(E)/P(E_r).
            if not any(channel.wave or channel.external for channel in group.channels):
                radius_inputs[0] = FIXED
            inputs = np.full(group.levels.shape, FIXED)
            return FreeLevels(group.levels.copy(), inputs, is_signed(group), radii, radius_inputs)

        bound = [[of(group) for group in each.groups] for each in self.ranges]
        for name, value in values.items():
            if found := self.locate(name):
                for number, index, level in self.levels[found[0]]:
                    own = bound[number][index]
                    own.table[found[1], level] = value
                    own.inputs[found[1], level] = order.get(name, FIXED)
        return bound

    def background(self, reaction: str, energies: Array) -> Array:
        """MF3, which goes on as 1/v below the resolved range, and as a constant above it."""
        inside = energies.clip(self.ranges[0].low, self.ranges[-1].high * (1 - 1e-12))
        parts = (curve(inside) for curve in self.backgrounds.get(reaction, ()))
        growth = np.sqrt(np.maximum(inside / energies, 1))
        return np.asarray(sum(parts, np.zeros(len(energies))) * growth)
