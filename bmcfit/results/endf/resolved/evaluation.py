"""A template with the values of a fit of resolved resonances, and the check of its tape."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf.covariances import Span
from bmcfit.formats.endf.curves import ELASTIC, NAMES, TOTAL, read_curves
from bmcfit.formats.endf.level_lists import RangeParameters
from bmcfit.formats.endf.ranges import Range, put_ranges, read_ranges
from bmcfit.formats.endf.resonance_parameters import precise, with_levels, with_radii
from bmcfit.formats.endf.resonances import ENERGY, SpinGroup
from bmcfit.formats.endf.tape import Material
from bmcfit.models.base import Model, Reaction
from bmcfit.models.resolved.free_levels import FIXED, FreeLevels
from bmcfit.models.resolved.from_tape import nuclide_on
from bmcfit.models.resolved.model import REACTIONS, ResolvedModel
from bmcfit.models.resolved.nuclide import ELASTIC_BACKGROUND, ResolvedNuclide
from bmcfit.results.endf.proof import CROSS_SECTION_ERROR
from bmcfit.results.endf.resolved.extent import find_extent
from bmcfit.results.endf.resolved.template import names_on_tape
from bmcfit.results.endf.spread import JointSpread, check_finite

_OFFSETS = np.array([-16, -8, -4, -2, -0.5, 0, 0.5, 2, 8])
"""From a level, in its widths: its peak, its flanks and the minimum below it."""
_MOST_CHECKED_LEVELS, _CHECKED_BETWEEN = 1000, 100
_NEGLIGIBLE_SHARE = 1e-5
"""Of the usual total. A cross section may be off by this much, however small it is."""


class ResolvedEvaluation:
    """One nuclide. The P *values* are those of the joint posterior, in its order."""

    def __init__(
        self,
        joint: JointSpread,
        design: Design,
        nuclide: ResolvedNuclide,
        taped: ResolvedNuclide,
        wanted: Sequence[float] | None,
    ) -> None:
        """`taped` has the template's levels. A range in eV may be `wanted`."""
        assert taped.material is not None
        self.joint, self.design, self.nuclide, self.taped = joint, design, nuclide, taped
        self.template, self.mat = taped.material, int(taped.material.header["MAT"])
        self._names = names_on_tape(nuclide, taped)
        self.mean = self.rounded(joint.mean[:, 0])
        self.reactions = {
            mt: name
            for mt, name in sorted(NAMES.items())
            if name in REACTIONS and (name != "fission" or nuclide.has(name))
        }
        varying = [place for place, std in enumerate(joint.std) if std > 0]
        self.of_levels = [place for place in varying if nuclide.locate(joint.names[place])]
        """The places of its levels' uncertain values."""
        self.others = [place for place in varying if joint.names[place] in nuclide.other_quantities]
        """Those of its radii and its background."""
        levels = design.model.model.resonances(
            nuclide.name, design.model.fixed, self.named(self.mean)
        )
        self.level_energies, self.level_widths = levels.energies, levels.widths
        self.energy_stds = np.append(joint.std, 0.0)[levels.inputs[ENERGY]]
        self.is_fitted = np.isin(levels.inputs, self.of_levels).sum(axis=0) > 0
        resolved = Span(taped.ranges[0].low, taped.ranges[-1].high)
        self.extent = find_extent(
            design, nuclide.name, resolved, levels.energies, self.is_fitted, wanted
        )
        self._ranges = read_ranges(self.template, 2)
        self.parameters = [
            RangeParameters(self._ranges[each.number].fields) for each in taped.ranges
        ]
        """The template's, for each resolved range."""

    def named(self, values: Array) -> dict[str, float]:
        return dict(zip(self.joint.names, values.tolist(), strict=True))

    @staticmethod
    def rounded(values: Array) -> Array:
        """As a tape holds them."""
        return np.array([float(precise(value)) for value in check_finite(values)])

    def background(self, values: Array) -> float:
        """In barn."""
        given = self.design.model.fixed | self.named(values)
        return given.get(self.nuclide.prefix + ELASTIC_BACKGROUND, 0.0)

    @cached_property
    def fitted_indices(self) -> list[tuple[IntArray, IntArray]]:
        """For each range: the indices of the uncertain parameters, and their values' places."""
        found = []
        for parameters, groups in zip(self.parameters, self._bound(self.mean), strict=True):
            places = np.full(len(parameters.values), FIXED)
            for group, own in groups:
                places[parameters.indices(group.places, len(own.inputs))] = own.inputs
            (indices,) = np.isin(places, self.of_levels).nonzero()
            found.append((indices, places[indices]))
        return found

    def filled(self, values: Array) -> Material:
        """The template with these `rounded` values in MF2 and MF3."""
        self._check_signs(values)
        material, ranges = self.template.copy(), list(self._ranges)
        members = zip(self.taped.ranges, self.parameters, self._bound(values), strict=True)
        for each, parameters, groups in members:
            new = parameters.values.copy()
            for group, own in groups:
                changed = own.table != group.levels
                new[parameters.indices(group.places, len(own.table))[changed]] = own.table[changed]
            with_new_radii = [_with_radii(*pair) for pair in groups]
            fields = with_levels(parameters, new)
            if any(
                a.channels != b.channels for a, b in zip(each.groups, with_new_radii, strict=True)
            ):
                fields = with_radii(fields, with_new_radii)
            if fields != parameters.fields:
                ranges[each.number] = Range(fields)
        put_ranges(material, 2, ranges)
        if (constant := self.background(values)) and np.ptp(self.extent.background):
            curves = read_curves(material)
            for mt in (TOTAL, ELASTIC):
                table = curves[mt].plus(constant, *self.extent.background).table
                material.put(material.files[3][mt] | {"xstable": table})
        return material

    @cached_property
    def checked_energies(self) -> Array:
        """Across the resolved range, and round the levels, of which the fitted ones come first."""
        (low, high), energies = self.extent.resolved, self.level_energies
        away = np.abs(energies.clip(*self.extent.data) - energies)
        chosen = np.lexsort([away, ~self.is_fitted])[:_MOST_CHECKED_LEVELS]
        near = energies[chosen, None] + np.outer(self.level_widths[chosen], _OFFSETS)
        found = np.union1d(near, np.geomspace(low, high, _CHECKED_BETWEEN)[1:-1])
        steps = np.array([*self.extent.background, *(each.low for each in self.taped.ranges)])
        is_clear = np.abs(found[:, None] / steps - 1).min(axis=1) > 1e-6
        return np.asarray(found[(low < found) & (found < high) & is_clear])

    def cross_sections(self, values: Array) -> Array:
        """(reactions, checked energies) at 0 K, as the tape is to have them."""
        energies, model = self.checked_energies, self.design.model.model
        sigma = self._at_checked(model, self._held | self.named(values))
        low, high = self.extent.background
        scatters = np.isin([*self.reactions], (TOTAL, ELASTIC))
        is_beyond = (energies < low) | (high < energies)
        return np.asarray(sigma - self.background(values) * np.outer(scatters, is_beyond))

    def fault(self, material: Material, values: Array) -> str | None:
        """How a material that was read back fails to give the cross sections of these values."""
        on_tape = ResolvedModel([nuclide_on(material, self.nuclide.name, "")])
        expected, found = self.cross_sections(values), self._at_checked(on_tape, {})
        allowed = CROSS_SECTION_ERROR * np.abs(expected) + _NEGLIGIBLE_SHARE * np.median(
            expected[0]
        )
        excess = np.nan_to_num(np.abs(found - expected) / allowed, nan=np.inf)
        if excess.max() <= 1:
            return None
        row, column = np.unravel_index(excess.argmax(), excess.shape)
        return (
            f"at {self.checked_energies[column]:.7g} eV, MT{[*self.reactions][row]} is "
            f"{found[row, column]:.5g} b, and the fit has {expected[row, column]:.5g} b. The "
            "template's formalism, radii or MF3 are not the deck's"
        )

    @cached_property
    def _held(self) -> dict[str, float]:
        """What is fixed, in the tape's digits. A narrow level at 1 MeV shows the difference."""
        own, taped = (
            {name: value for label in each.levels for name, value in each.parameters(label).items()}
            for each in (self.nuclide, self.taped)
        )
        held = {
            name: taped[other] for name, other in self._names.items() if taped[other] != own[name]
        }
        return held | {
            name: float(precise(value)) for name, value in self.design.model.fixed.items()
        }

    def _at_checked(self, model: Model, fixed: Mapping[str, float]) -> Array:
        name, energies = self.nuclide.name, self.checked_energies
        wanted = {Reaction(name, reaction): energies for reaction in self.reactions.values()}
        return model.stage(wanted, fixed, {})(np.empty((0, 1))).reshape(len(wanted), -1)

    def _bound(self, values: Array) -> Iterator[list[tuple[SpinGroup, FreeLevels]]]:
        """For each of the template's ranges, its groups as they are and with these values."""
        fixed, free = (
            {self._names.get(name, name): value for name, value in each.items()}
            for each in (self.design.model.fixed, self.named(values))
        )
        for each, groups in zip(self.taped.ranges, self.taped.bind(fixed, free), strict=True):
            yield list(zip(each.groups, groups, strict=True))

    def _check_signs(self, values: Array) -> None:
        for name, value in self.named(values).items():
            quantity = self.nuclide.quantity(name)
            if value < 0 and quantity and quantity.positive:
                raise InputError(
                    f"least squares has made {name} negative, {value:.3g} {quantity.unit}, which "
                    "no tape can hold: use method bmc"
                )


def _with_radii(group: SpinGroup, own: FreeLevels) -> SpinGroup:
    pairs = zip(group.channels, own.radii.T.tolist(), strict=True)
    return group._replace(
        channels=tuple(each._replace(radius=a, scattering_radius=b) for each, (a, b) in pairs)
    )
