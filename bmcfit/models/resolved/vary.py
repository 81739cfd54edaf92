"""`vary`: priors for all the levels in a range, which join the deck's `parameters`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.deck.units import StatedUncertainty
from bmcfit.deck.variables import MAX_PARAMETERS, FilePriors
from bmcfit.errors import some_of
from bmcfit.formats.endf.resonances import ENERGY, FIRST_CHANNEL, HIGHEST_WAVE
from bmcfit.models.resolved.nuclide import ResolvedNuclide, row_names

if TYPE_CHECKING:
    from bmcfit.models.resolved.tape_prior import TapePrior

KINDS = {"E": "energy", "Gn": "neutron", "Gg": "capture", "Gf": "fission"}
"""The key of `vary` for each kind of parameter, in the order in which a level's are listed."""
_WIDE = 1 / 3
"""A relative uncertainty. Beyond it, a cut at zero narrows a normal prior by over 0.7%."""
_ROUNDING = -1e-3
"""A lower eigenvalue of a tape's correlations is worth a warning."""


class Variation(NamedTuple):
    """One item of `vary`."""

    node: Node
    labels: list[str]
    """Of the levels that it covers."""
    uncertainties: dict[str, StatedUncertainty]
    """By the keys of KINDS."""
    tape: "TapePrior | None" = None
    """With `prior: endf`. The `uncertainties` are then for what MF32 lacks."""


class _Varied(NamedTuple):
    value: float
    std: float
    source: Variation | None
    """If the uncertainty is the tape's, the item that asked for it."""


def read_vary(node: Node, nuclide: ResolvedNuclide) -> list[Variation]:
    variations, tape = [], None
    for item in node.one_or_more():
        variation = _read_item(item, nuclide)
        if "prior" in item:
            from bmcfit.models.resolved.tape_prior import TapePrior

            item["prior"].choice(["endf"])
            with item["prior"].blame():
                tape = tape or TapePrior(nuclide)
            if not any(any(tape.uncertainties(label).values()) for label in variation.labels):
                raise item["prior"].error("the tape's MF32 has none of these levels")
            variation = variation._replace(tape=tape)
        variations.append(variation)
    return variations


def _read_item(item: Node, nuclide: ResolvedNuclide) -> Variation:
    item.mapping(("energy_range", "l", "prior", *KINDS.values()))
    low, high = item["energy_range"].energies(2)
    if low > high:
        raise item["energy_range"].error("the lower energy comes first")
    waves = range(HIGHEST_WAVE + 1)
    chosen = (
        [each.integer(0, waves[-1]) for each in item["l"].one_or_more()] if "l" in item else waves
    )
    labels = []
    for label, (place, *_) in nuclide.levels.items():
        group = nuclide.group(place)
        if low <= group.levels[ENERGY, place.level] <= high and group.channels[0].wave in chosen:
            labels.append(label)
    if not labels:
        raise item["energy_range"].error(
            f"{nuclide.name} has no such level from {low:g} to {high:g} eV"
            f"{_nearest(nuclide, (low + high) / 2)}"
        )
    stated = {kind: item[key].uncertainty("eV") for kind, key in KINDS.items() if key in item}
    if not stated and "prior" not in item:
        kinds = ", ".join(KINDS.values())
        raise item.error(f"give an uncertainty for one or more of {kinds}, or `prior: endf`")
    if "Gf" in stated and not nuclide.has("fission"):
        raise item["fission"].key_error(f"{nuclide.name} has no fission widths")
    return Variation(item, labels, stated)


def _priors(nuclide: ResolvedNuclide, variation: Variation) -> Iterator[tuple[str, _Varied]]:
    """A width of zero is no channel, and stays so."""
    for label in variation.labels:
        rows = row_names(nuclide.group(nuclide.levels[label][0]))
        on_tape = variation.tape.uncertainties(label) if variation.tape else {}
        for kind in KINDS:
            for row, (name, value) in zip(rows, nuclide.parameters(label).items(), strict=True):
                if not (row.startswith(kind) and value):
                    continue
                if on_tape.get(name):
                    yield name, _Varied(value, on_tape[name], variation)
                elif kind in variation.uncertainties:
                    yield name, _Varied(value, variation.uncertainties[kind].of(value), None)


def declare_varied(
    root: Node, nuclide: ResolvedNuclide, variations: Sequence[Variation]
) -> FilePriors:
    """Add the priors that the deck does not give itself. A later item replaces an earlier one."""
    parameters, priors = root.infer("parameters", {}), dict[str, _Varied]()
    for variation in variations:
        priors |= _priors(nuclide, variation)
        if len(priors) > MAX_PARAMETERS:
            raise variation.node.error(
                f"this makes {len(priors):,} parameters, past the limit of {MAX_PARAMETERS:,}: "
                "narrow the range, or vary only some waves with `l`"
            )
    taped = [name for name, each in priors.items() if each.source]
    if taped:
        source = priors[taped[0]].source
        assert source is not None
        assert source.tape is not None
        with source.node["prior"].blame():
            stds, correlation, lowest = source.tape.joint(taped)
        priors |= {
            name: priors[name]._replace(std=std) for name, std in zip(taped, stds, strict=True)
        }
    nuisance = root["nuisance"].entries() if "nuisance" in root else {}
    written = {name: _written(nuclide, name, each) for name, each in priors.items()}
    for name in priors:
        if name not in nuisance:
            parameters.infer(name, written[name])
    declared = {**parameters.entries(), **nuisance}
    for name, node in declared.items():
        _keep_sign(nuclide, name, node)
    if not taped:
        return FilePriors()
    # By their text, since a result's deck no longer says which priors were inferred.
    kept = [name for name in taped if _is_as_written(parameters.get(name), written[name])]
    is_kept = np.isin(taped, kept)
    is_linked = np.count_nonzero(np.abs(correlation) > -_ROUNDING, axis=1) > 1
    unlinked = [name for name in np.array(taped)[is_linked & ~is_kept] if declared[name].is_mapping]
    warnings = [
        *_of_tape(nuclide, variations, declared),
        *_of_changes(nuclide, {name: priors[name] for name in kept}, unlinked, lowest),
    ]
    return FilePriors([(kept, correlation[np.ix_(is_kept, is_kept)])], warnings)


def _is_wide(nuclide: ResolvedNuclide, name: str, prior: _Varied) -> bool:
    is_width = not name.startswith(f"{nuclide.prefix}E@")
    return bool(prior.source) and is_width and prior.std > _WIDE * abs(prior.value)


def _written(nuclide: ResolvedNuclide, name: str, prior: _Varied) -> dict[str, str]:
    """As a deck has it. A lognormal prior keeps a wide width's mean and variance, and its sign."""
    keys = {"value": f"{prior.value!r} eV", "uncertainty": f"{prior.std:.6g} eV"}
    is_lognormal = prior.value > 0 and _is_wide(nuclide, name, prior)
    return keys | {"distribution": "lognormal"} if is_lognormal else keys


def _is_as_written(prior: Node | None, keys: dict[str, str]) -> bool:
    if prior is None or not prior.is_mapping:
        return False
    return all(key in prior and prior[key].value == keys[key] for key in ("value", "uncertainty"))


def _of_tape(
    nuclide: ResolvedNuclide, variations: Sequence[Variation], declared: Mapping[str, Node]
) -> Iterator[str]:
    """Warnings of what MF32 has and the prior lacks, and of what both lack."""
    labels = dict.fromkeys(label for each in variations if each.tape for label in each.labels)
    if fixed := [
        f"@{each}" for each in labels if declared.keys().isdisjoint(nuclide.parameters(each))
    ]:
        yield f"the MF32 of {nuclide.name} lacks the levels {some_of(fixed)}, which stay fixed"
    std = max(each.tape.radius_uncertainty for each in variations if each.tape)
    radius = f"{nuclide.prefix}scattering_radius"
    if std and not any(name.startswith(radius) for name in declared):
        yield (
            f"MF32 gives the radius of {nuclide.name} an uncertainty of {std:.3g} fm, but it stays "
            f"fixed unless `{radius}` has a prior"
        )


def _of_changes(
    nuclide: ResolvedNuclide, priors: Mapping[str, _Varied], unlinked: Sequence[str], lowest: float
) -> Iterator[str]:
    """Warnings of where the prior is not what MF32 says."""
    if lowest < _ROUNDING:
        yield (
            f"the correlations in the MF32 of {nuclide.name} have the eigenvalue {lowest:.2g}, so "
            f"variance was added to raise every eigenvalue to {-lowest:.2g} or more"
        )
    if unlinked:
        yield f"the deck's own priors of {some_of(unlinked)} lack the correlations that MF32 has"
    if cut := [
        name for name, each in priors.items() if each.value < 0 and _is_wide(nuclide, name, each)
    ]:
        yield (
            f"the negative widths {some_of(cut)} are uncertain by over a third, so keeping their "
            "signs makes their priors narrower than MF32 says"
        )


def _keep_sign(nuclide: ResolvedNuclide, name: str, prior: Node) -> None:
    """A width that has a sign stays on its side of zero, unless its prior has a bound."""
    found, quantity = nuclide.locate(name), nuclide.quantity(name)
    if not (found and quantity) or found[1] < FIRST_CHANNEL or quantity.positive:
        return
    if prior.is_mapping and "value" in prior and "min" not in prior and "max" not in prior:
        prior.infer("max" if prior["value"].quantity("eV") < 0 else "min", 0)


def check_names(root: Node, nuclides: Sequence[ResolvedNuclide]) -> None:
    """Refuse a name that looks like a level's parameter but is none."""
    sections = (root[key].entries() for key in ("parameters", "nuisance") if key in root)
    for name, node in (item for section in sections for item in section.items()):
        if "@" not in name or any(each.locate(name) for each in nuclides):
            continue
        owner = next((each for each in nuclides if name.startswith(each.prefix)), None)
        if owner is None:
            raise node.key_error(
                f"'{name}' must begin with its nuclide, as in {nuclides[0].prefix}E@6.674"
            )
        label = name.rpartition("@")[2]
        if label in owner.levels:
            hint = f"; that level has {', '.join(owner.parameters(label))}"
        else:
            number = re.match(r"-?\d+\.?\d*", label)
            hint = _nearest(owner, float(number[0])) if number else ""
        raise node.key_error(f"'{name}' is no parameter of a level of {owner.name}{hint}")


def _nearest(nuclide: ResolvedNuclide, energy: float) -> str:
    """The end of a message, which names the three levels that are closest."""
    labels = list(nuclide.levels)
    energies = np.array([next(iter(nuclide.parameters(label).values())) for label in labels])
    closest = sorted(np.abs(energies - energy).argsort()[:3])
    return f"; the nearest are {', '.join(f'@{labels[i]}' for i in closest)}" if labels else ""
