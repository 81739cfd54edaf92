"""The material that the resonances are written into: one with the same levels, or a new one."""

import numpy as np

from bmcfit.formats.endf.covariances import check_terms
from bmcfit.formats.endf.curves import CAPTURE, ELASTIC, FISSION, TOTAL, Tab1, read_curves
from bmcfit.formats.endf.ranges import Range, put_ranges
from bmcfit.formats.endf.resonance_parameters import PLACEHOLDER_WIDTH, new_range
from bmcfit.formats.endf.resonances import FIRST_CHANNEL
from bmcfit.formats.endf.tape import LOWEST_ENERGY, Material
from bmcfit.formats.endf.writing import HIGHEST_ENERGY
from bmcfit.models.nuclides import Target
from bmcfit.models.resolved.from_tape import nuclide_on
from bmcfit.models.resolved.nuclide import ResolvedNuclide
from bmcfit.results.endf.reactions import FISSION_ENERGY

_SAME_VALUE = 1e-6
"""Relative: the seven digits of a tape."""


def with_table(
    material: Material, nuclide: ResolvedNuclide, target: Target, high: float
) -> Material:
    """A blank material, with a table's levels as its resolved range up to `high`."""
    assert target.ground is not None
    put_ranges(material, 2, [Range(new_range([*nuclide.groups()], target.ground.spin, high))])
    material.put(material.new_section(4, ELASTIC, LTT=0, LI=1, LCT=2))
    return material


def prepared(material: Material, nuclide: ResolvedNuclide, target: Target) -> ResolvedNuclide:
    """The template's own levels, and a copy of it in which all that may change is parsed.

    A processing code adds resonances only to the reactions that MF3 has, so any others get zeros.
    """
    unparsed = [file for file in (2, 3, 32, 33) if file not in material.files]
    material = material.parsed(*unparsed)
    check_terms(material)
    if not float(material.header["EMAX"]):
        # Older tapes leave it blank, and new covariances must reach to it.
        ends = (float(curve.energies[-1]) for curve in read_curves(material).values())
        material.files[1][451] = material.header | {"EMAX": max(ends, default=HIGHEST_ENERGY)}
    released = {TOTAL: 0.0, ELASTIC: 0.0, CAPTURE: target.binding_energy or 0.0}
    released |= {FISSION: FISSION_ENERGY} if nuclide.has("fission") else {}
    zeros = Tab1.linear(np.array([LOWEST_ENERGY, float(material.header["EMAX"])]), np.zeros(2))
    for mt, q in released.items():
        if mt not in material.files.get(3, ()):
            material.put(material.new_section(3, mt, QM=q, QI=q, LR=0, xstable=zeros.table))
    return nuclide_on(material, nuclide.name, nuclide.prefix)


def names_on_tape(nuclide: ResolvedNuclide, taped: ResolvedNuclide) -> dict[str, str]:
    """The template's name for each parameter of the model's levels, which must be its own.

    Replacing a range would drop the levels beyond the fit, or leave MF3 a background of others.
    """
    ours, theirs = _listed(nuclide), _listed(taped)
    names: dict[str, str] = {}
    for (own, values), (other, given) in zip(ours, theirs, strict=False):
        if not _are_alike(values, given):
            energy = min(values["E"], given["E"])
            raise _refusal(taped, f"they first differ at {energy:.7g} eV")
        names |= {
            f"{nuclide.prefix}{row}@{own}": f"{taped.prefix}{row}@{other}"
            for row in (values.keys() & given.keys()) - {"l", "J"}
        }
    if len(ours) != len(theirs):
        raise _refusal(taped, f"it has {len(theirs)}, and the deck {len(ours)}")
    return names


def _listed(nuclide: ResolvedNuclide) -> list[tuple[str, dict[str, float]]]:
    """Each real level's label, and its l, its J and its parameters by their symbols."""
    found = []
    for label, (place, *_) in nuclide.levels.items():
        group = nuclide.group(place)
        if group.levels[FIRST_CHANNEL, place.level] != PLACEHOLDER_WIDTH:
            named = nuclide.parameters(label).items()
            rows = {name.removeprefix(nuclide.prefix).partition("@")[0]: v for name, v in named}
            found.append((label, {"l": group.channels[0].wave, "J": abs(group.spin), **rows}))
    return found


def _are_alike(first: dict[str, float], second: dict[str, float]) -> bool:
    pairs = ((first.get(key, 0.0), second.get(key, 0.0)) for key in first.keys() | second.keys())
    return all(abs(a - b) <= _SAME_VALUE * abs(a) for a, b in pairs)


def _refusal(taped: ResolvedNuclide, difference: str) -> Exception:
    assert taped.material is not None
    return taped.material.error(
        f"this template's levels are not those of the deck: {difference}. Fit the template's "
        "own, with `endf` in the deck's model, or export without --template"
    )
