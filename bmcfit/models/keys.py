"""Keys that models have in common: their targets, and the inputs that a deck lists."""

from bmcfit.deck.node import Node
from bmcfit.deck.variables import Quantity
from bmcfit.models.nuclides import (
    NEUTRON_MASS,
    SpinParity,
    Target,
    in_state,
    look_up,
    parse_spin_parity,
    standard_name,
)

UNNAMED = "target"
COMMON_KEYS = ("type", "target", "nuclides", "defect")
"""Those of every type of model."""
INPUT_UNITS = ("eV", "b", "fm", "1/MeV", "atoms/b", "atoms/barn")


def read_masses(node: Node) -> dict[str, float]:
    """Each nuclide's awr by name. A model that names none has one, of unknown mass."""
    if "nuclides" not in node:
        targets = [node["target"]] if "target" in node else []
    elif "target" in node:
        raise node["target"].key_error("give either 'target' or 'nuclides', not both")
    elif not (targets := node["nuclides"].sequence()):
        raise node["nuclides"].error("expected at least one nuclide")
    masses: dict[str, float] = {}
    for item in targets:
        name, target = read_target(item)
        if name in masses:
            raise item.error(f"{name} is listed twice")
        masses[name] = target.awr
    return masses or {UNNAMED: 0.0}


def read_inputs(node: Node) -> dict[str, Quantity]:
    """`[S0, Gg]`, or `{S0: {positive: true}, Gg: {unit: eV}}`."""
    if node.is_list:
        return {item.text(): Quantity("", positive=False) for item in node.sequence()}
    inputs = {}
    for name, entry in node.entries().items():
        entry.mapping(("unit", "positive"))
        unit = entry["unit"].choice(INPUT_UNITS).replace("barn", "b") if "unit" in entry else ""
        inputs[name] = Quantity(unit, entry.default("positive", False).boolean())
    return inputs


def with_details(node: Node, names: list[str], source: str) -> dict[str, Quantity]:
    """The inputs that a file names, with any units and signs that the model's `parameters` add."""
    given = read_inputs(node["parameters"]) if "parameters" in node else {}
    for name in given:
        if name not in names:
            raise node["parameters"].error(f"'{name}' is not in {source}")
    return {name: given.get(name, Quantity("", positive=False)) for name in names}


def read_target(node: Node) -> tuple[str, Target]:
    """A name from the mass table, or a mapping that changes or replaces what the table says."""
    if not node.is_mapping:
        return _read_name(node)
    node.mapping(("name", "awr", "mass_number", "spin_parity"))
    if "name" in node:
        name, target = _read_name(node["name"])
        if "mass_number" in node and node["mass_number"].integer() != target.mass_number:
            raise node["mass_number"].error(f"this is not the mass number of {name}")
    else:
        name = UNNAMED
        target = Target(node["awr"].number(), node["mass_number"].integer(1, 300), None)
    if "awr" in node:
        target = target._replace(awr=node["awr"].number())
        # No nuclide's mass is a quarter of a unit from its mass number.
        if abs(target.awr * NEUTRON_MASS - target.mass_number) > 0.25:
            near = target.mass_number / NEUTRON_MASS
            raise node["awr"].error(f"expected the mass in neutron masses, near {near:.1f}")
    if "spin_parity" in node:
        target = in_state(target, read_state(node["spin_parity"], target.mass_number))
    return name, target


def _read_name(node: Node) -> tuple[str, Target]:
    with node.blame():
        name = standard_name(node.text())
        return name, look_up(name)


def read_state(node: Node, mass_number: int) -> SpinParity:
    with node.blame():
        state = parse_spin_parity(node.text().replace("(", "").replace(")", ""))
    if 2 * state.spin % 2 != mass_number % 2:
        kind = "half-integer" if mass_number % 2 else "whole"
        raise node.error(f"a nucleus with A = {mass_number} has {kind} spins, not {state}")
    return state
