"""What partial cross sections ask of a deck, and the defaults of the compound nucleus."""

import math
from collections.abc import Collection, Sequence

from bmcfit.deck.variables import Quantity
from bmcfit.errors import InputError
from bmcfit.models.urr.channels import compound_states
from bmcfit.models.urr.inputs import Inputs
from bmcfit.models.urr.level_density import solve_level_density
from bmcfit.models.urr.nucleus import COMPOUND_KEYS, FISSION_KEYS, Nucleus, fission_name


def compound_quantities(
    nucleus: Nucleus, reactions: Sequence[str], declared: Collection[str]
) -> dict[str, Quantity]:
    """What these partial cross sections depend on, besides what the total does."""
    _check_structure(nucleus)
    for reaction in reactions:
        _check_reaction(nucleus, reaction)
    return _width_quantities(nucleus, declared, f"partial cross sections of {nucleus.name} need")


def shielding_quantities(nucleus: Nucleus, declared: Collection[str]) -> dict[str, Quantity]:
    """What self-shielding depends on, besides what the total does. It can do without Gg0."""
    who_needs = f"the self-shielding of {nucleus.name} needs"
    _require_spacing(nucleus, declared, who_needs)
    nucleus.require_spin(who_needs)
    _check_structure(nucleus._replace(levels=()))
    quantities = _width_quantities(nucleus, declared, who_needs)
    if not nucleus.has("Gg0", declared):
        del quantities["Gg0"]
    return quantities


def _width_quantities(
    nucleus: Nucleus, declared: Collection[str], who_needs: str
) -> dict[str, Quantity]:
    width = Quantity("eV", positive=True)
    optional = dict.fromkeys(("Gg1", "Gg2")[: nucleus.max_l], width)
    for state in nucleus.fission:
        optional |= {fission_name(key, state): kind for key, kind in FISSION_KEYS.items()}
    quantities = {"D0": width, "Gg0": width} | _spacing_quantities(nucleus, declared, who_needs)
    quantities["gamma_exponent"] = COMPOUND_KEYS["gamma_exponent"]
    return quantities | {key: kind for key, kind in optional.items() if nucleus.has(key, declared)}


def scatter_quantities(nucleus: Nucleus, declared: Collection[str]) -> dict[str, Quantity]:
    """What the resonance scatter of the total depends on, besides what the total does."""
    who_needs = f"the resonance_scatter of {nucleus.name} needs"
    _require_spacing(nucleus, declared, who_needs)
    return _spacing_quantities(nucleus, declared, who_needs)


def _require_spacing(nucleus: Nucleus, declared: Collection[str], who_needs: str) -> None:
    if not nucleus.has("D0", declared):
        raise InputError(
            f"{who_needs} its s-wave level spacing: add {nucleus.prefix}D0, in eV, under parameters"
        )


def _spacing_quantities(
    nucleus: Nucleus, declared: Collection[str], who_needs: str
) -> dict[str, Quantity]:
    """What the level spacings depend on."""
    quantities, defaults = {"D0": Quantity("eV", positive=True)}, constant_defaults(nucleus)
    for name in ("binding_energy", "pairing_energy"):
        if name not in defaults and not nucleus.has(name, declared):
            raise InputError(
                f"{who_needs} the compound nucleus's {name} under model; "
                "only a target from the mass table, such as U-238, has a default"
            )
        default = None if name in nucleus.given else defaults.get(name)
        quantities[name] = COMPOUND_KEYS[name]._replace(default=default)
    if nucleus.has("level_density", declared):
        quantities["level_density"] = COMPOUND_KEYS["level_density"]
    return quantities


def add_defaults(inputs: Inputs) -> None:
    """Complete the inputs. The level density parameter follows from the prior mean of D0."""
    inputs.defaults |= constant_defaults(inputs.nucleus)
    excitation = inputs.mean("binding_energy") - inputs.mean("pairing_energy")
    if excitation <= 0:
        raise InputError(f"binding_energy must be above pairing_energy for {inputs.nucleus.name}")
    if "level_density" not in inputs:
        inputs.defaults["level_density"] = solve_level_density(
            inputs.nucleus, excitation, inputs.mean("D0")
        )


def constant_defaults(nucleus: Nucleus) -> dict[str, float]:
    target, defaults = nucleus.target, {"gamma_exponent": 0.0}
    if target.binding_energy is not None and target.binding_energy > 0:
        defaults["binding_energy"] = target.binding_energy
    if target.charge is not None:
        # 12/√A MeV for each of the compound nucleus's Z and N that is even, rounded to keV.
        nucleons = target.mass_number + 1
        even = [count for count in (target.charge, nucleons - target.charge) if count % 2 == 0]
        defaults["pairing_energy"] = round(len(even) * 12e6 / math.sqrt(nucleons), -3)
    return defaults


def _check_structure(nucleus: Nucleus) -> None:
    states = compound_states(nucleus)
    if nucleus.levels is None:
        raise InputError(
            f"partial cross sections of {nucleus.name} need its excited levels, which bmcfit's "
            "table lacks: give them under model, as in levels: [[44.916 keV, 2+]], or write "
            "levels: [] if none lies in the energy range"
        )
    for state in nucleus.fission:
        if state not in states:
            raise InputError(
                f"{nucleus.name} has a fission channel for {state}, but waves up to max_l: "
                f"{nucleus.max_l} form only {', '.join(map(str, states))}"
            )


def _check_reaction(nucleus: Nucleus, reaction: str) -> None:
    levels = [f"inelastic_{number}" for number in range(1, len(nucleus.thresholds) + 1)]
    if reaction == "fission" and not nucleus.fission:
        raise InputError(f"fission of {nucleus.name} needs channels under the model's key fission")
    if reaction.startswith("inelastic") and not levels:
        raise InputError(f"{reaction} needs the excited levels of {nucleus.name}: levels is empty")
    if reaction not in ("elastic", "capture", "fission", "inelastic", *levels):
        last = f" to {levels[-1]}" if len(levels) > 1 else ""
        by_level = f", {levels[0]}{last}" if levels else ""
        raise InputError(
            f"the model of {nucleus.name} has no reaction '{reaction}'; "
            f"it has total, elastic, capture, fission, inelastic{by_level}"
        )
