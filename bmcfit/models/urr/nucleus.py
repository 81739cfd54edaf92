"""One nuclide of the `urr` model: its structure, and the quantities that it takes."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bmcfit.deck.variables import Quantity
from bmcfit.errors import InputError
from bmcfit.models.nuclides import NEUTRON_MASS, SpinParity, Target

MAX_LEVELS = 40
"""As many as ENDF-6 can hold."""
UNKNOWN = "unknown"
"""What a deck writes for a level's spin and parity if they are not known."""
SAME_LEVEL = 0.03
"""Relative. Older evaluations round the energies of levels."""

COMPOUND_KEYS = {
    "binding_energy": Quantity("eV", positive=True),
    "pairing_energy": Quantity("eV", positive=False),
    "level_density": Quantity("1/MeV", positive=True),
    "gamma_exponent": Quantity("", positive=False, default=0.0),
}
"""Quantities of the compound nucleus, which may stand in the model's section."""

FISSION_KEYS = {
    "width": Quantity("eV", positive=True),
    "dof": Quantity("", positive=True),
    "barrier": Quantity("eV", positive=False),
    "curvature": Quantity("eV", positive=True),
}


class Level(NamedTuple):
    energy: float
    """In eV above the target's own state, so negative for a level below an isomer."""
    state: SpinParity | None
    """None stands for the mean over all spins and both parities."""
    lumped: float | None = None
    """How many levels it stands for, if it is a lump of a continuum."""
    is_tentative: bool = False
    """Whether the state is only the likeliest."""

    @property
    def is_lump(self) -> bool:
        return self.lumped is not None

    @property
    def weight(self) -> float:
        return self.lumped or 1

    @property
    def in_deck(self) -> list[str]:
        """Its entry under a deck's `levels`."""
        state = f"({self.state})" if self.is_tentative else str(self.state or UNKNOWN)
        count = [f"{self.lumped:g}"] if self.is_lump else []
        return [f"{self.energy / 1e3:.7g} keV", state, *count]

    def __str__(self) -> str:
        return f"[{', '.join(self.in_deck)}]"


class Nucleus(NamedTuple):
    name: str
    target: Target
    max_l: int
    levels: tuple[Level, ...] | None = None
    """Excited levels in ascending order; None if neither the deck nor the table has them."""
    fission: tuple[SpinParity, ...] = ()
    """The compound states that have a fission channel."""
    given: Mapping[str, float | str] = {}
    """Quantities set in the model's section, each to a number or to a parameter's name."""
    prefix: str = ""
    """What goes before the names of this nuclide's parameters."""
    accept_levels: bool = False
    """Whether the deck means its levels to differ from the known ones."""
    has_tabulated_levels: bool = False
    infers_max_l: bool = False
    """Whether `max_l` is that of the highest strength function that the deck declares."""

    @property
    def default_radius(self) -> float:
        return conventional_radius(self.target.awr)

    @property
    def thresholds(self) -> list[float]:
        """The laboratory energy at which each level opens, in eV: negative below an isomer."""
        awr = self.target.awr
        return [level.energy * (awr + 1) / awr for level in self.levels or ()]

    def levels_open_below(self, energy: float) -> tuple[Level, ...]:
        """Those that a neutron of this energy in eV can excite."""
        return (self.levels or ())[: self.open_levels(energy)]

    def open_levels(self, energy: float) -> int:
        """How many levels open below a neutron's energy in eV."""
        return sum(threshold < energy for threshold in self.thresholds)

    @property
    def ground(self) -> SpinParity:
        return self.require_spin("partial cross sections need")

    def require_spin(self, who_needs: str) -> SpinParity:
        if self.target.ground is None:
            raise InputError(
                f"the spin and parity of {self.name} are not firmly known, and {who_needs} them: "
                "add spin_parity to the target, as in target: {name: Pa-232, spin_parity: 2-}"
            )
        return self.target.ground

    def source(self, quantity: str) -> float | str:
        """The quantity's value, or the name under which a deck declares it."""
        return self.given.get(quantity, self.prefix + quantity)

    def takes(self, name: str) -> bool:
        """Whether a declared name may stand for one of its quantities."""
        return name.startswith(self.prefix) or name in self.given.values()

    def has(self, quantity: str, declared: Collection[str]) -> bool:
        return quantity in self.given or self.prefix + quantity in declared

    def wave_quantities(self, declared: Collection[str]) -> dict[str, Quantity]:
        """What the total cross section depends on."""
        first, second = self.prefix + "Rinf0", self.prefix + "scattering_radius"
        if first in declared and second in declared:
            raise InputError(f"{first} and {second} are one quantity: give only one of them")
        if first not in declared and second not in declared:
            raise InputError(
                f"the model needs {first}, or {second} in its place, under parameters or "
                "nuisance; there is no default, because a wrong one biases S0 unseen"
            )
        waves = range(self.max_l + 1)
        quantities = {f"S{wave}": Quantity("", positive=True) for wave in waves}
        if second in declared:
            quantities["scattering_radius"] = Quantity("fm", positive=True)
        else:
            quantities["Rinf0"] = Quantity("", positive=False)
        quantities |= {f"Rinf{wave}": Quantity("", False, default=0.0) for wave in waves[1:]}
        quantities["radius"] = Quantity("fm", True, default=self.default_radius)
        slopes = (f"{name}{wave}_slope" for name in ("S", "Rinf") for wave in waves)
        slope = Quantity("1/MeV", positive=False)
        return quantities | {name: slope for name in slopes if self.has(name, declared)}


def check_isomer_level(target: Target, level: Level) -> None:
    """Refuse a level that was counted from the ground state, or that lies below it."""
    is_target = level.state == target.ground and same_level(level.energy, target.excitation)
    depth = -level.energy
    too_deep = depth > target.excitation and not same_level(depth, target.excitation)
    if level.energy == 0 or is_target or too_deep:
        raise InputError(
            "an isomer's levels are counted from the isomer, which is not listed itself: "
            f"this one's ground state is at {-target.excitation / 1e3:g} keV"
        )


def same_level(first: float, second: float) -> bool:
    """Whether two energies of levels are one and the same, but for rounding."""
    return abs(first - second) <= SAME_LEVEL * max(abs(first), abs(second))


def conventional_radius(awr: float) -> float:
    """The channel radius that ENDF-6 prescribes, in fm."""
    return float(1.23 * (NEUTRON_MASS * awr) ** (1 / 3) + 0.8)


def fission_name(key: str, state: SpinParity) -> str:
    """What `Nucleus.given` calls one of the FISSION_KEYS of a channel."""
    return f"fission {key} {state}"
