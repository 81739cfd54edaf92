"""The interface of a model: parameters to cross sections, by nuclide and reaction."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bmcfit.arrays import Array, IntArray
from bmcfit.deck.node import Node
from bmcfit.deck.variables import FilePriors, Quantity
from bmcfit.errors import InputError
from bmcfit.inference.problem import Stage

if TYPE_CHECKING:
    from bmcfit.models.panels import Panels
    from bmcfit.models.urr.nucleus import Nucleus

OMITTED_SHARE = 0.05
"""The most by which the first term that a model omits may change a cross section."""


class Reaction(NamedTuple):
    """One cross section of one nuclide."""

    nuclide: str
    name: str
    """total, elastic, capture, fission, inelastic, or inelastic_1, inelastic_2, ... by level."""


class Shielded(NamedTuple):
    """What takes the place of a cross section σ in the scatter of a thick sample's bin averages.

    For the total that is −ln⟨exp(−nσ)⟩/n, and with an `indicator` x, −ln(⟨σ_x exp(−nσ)⟩/⟨σ_x⟩)/n.
    For capture or fission x it is ⟨σ_x exp(−nσ)⟩, scaled to have the dilute mean.
    """

    nuclide: str
    name: str
    thickness: float
    """n, in the nuclide's own atoms/barn."""
    temperature: float
    """In K."""
    indicator: str | None = None


class Bins(NamedTuple):
    """Flat averages of one cross section, each from `low` to `high` in eV."""

    reaction: Reaction | Shielded
    low: Array
    high: Array


class Scatter(Protocol):
    """How the true averages over bins scatter about the model's, which hold for many resonances."""

    def covariance(self, bins: Sequence[Bins]) -> Array:
        """(n, n) in b², over all these bins in order. They may overlap or repeat."""

    def within(self, reactions: Sequence[Reaction | Shielded], low: Array, high: Array) -> Array:
        """(N, r, r) in b²: between r reactions, for each of N bins by itself."""


class Shielding(NamedTuple):
    """What resonances do to the means of one nuclide, at K energies and N thicknesses n."""

    log_transmission: Array
    """(K, N) ln F, where ⟨exp(−nσ)⟩ = F exp(−n⟨σ⟩) for the total σ."""
    log_ratios: Mapping[str, Array]
    """(K, N) ln R by reaction x, where ⟨σ_x exp(−nσ)⟩ = R ⟨σ_x⟩ ⟨exp(−nσ)⟩."""
    error: Array
    ratio_error: Array
    """(K, N) each: the relative standard uncertainties that are left in ln F, and in any ln R."""


class LevelList(NamedTuple):
    """A nuclide's L resolved levels, in eV."""

    energies: Array
    widths: Array
    """The total ones."""
    inputs: IntArray
    """(2 + channels, L) which of the free quantities is each one's energy, radiation width, neutron
    width and further widths, or −1."""
    kinks: Array
    """Ascending energies at which its cross sections jump or turn."""


class NextTerm(NamedTuple):
    """A model with one more term of its series, or with something else that it may lack."""

    model: "Model"
    term: str
    """What messages call it, such as "the omitted l = 2 wave"."""
    remedies: tuple[str, ...]
    """How a deck can include it, if it can."""
    limit: float = OMITTED_SHARE
    """The most by which it may change a cross section."""
    counterparts: Mapping[str, str | None] = {}
    """Its name for each reaction that it names otherwise, or None for one not to be compared."""
    is_accepted: bool = False
    """Whether the deck says that it means to do without."""


class Model:
    """Cross sections in barn against laboratory energy in eV.

    A subclass gives `quantities` and `stage`, and overrides what differs from the defaults here.
    """

    smooth = False
    """Whether cross sections are smooth between thresholds, and so may be interpolated."""
    straight = False
    """Whether they are straight lines in E between the kinks."""
    kinks: Sequence[float] | Array = ()
    """Ascending energies at which averages are cut: where a cross section jumps or turns.

    For a resonance of width Γ, give E₀ and E₀ ± Γ × (1/4, 1/2, 1, 2, ...) out to a bin's width.
    Kinks are fixed, so if E₀ or Γ is fitted, they must serve for every likely value.
    """
    resolving_advice = "narrow the bins, or give the model closer kinks"
    """What a user can do if the check of the averages at the answer fails."""
    runs_code = False
    """Whether it is code that the deck names, which runs only with the user's permission."""
    emulate = False
    """Whether solvers work on an emulator of that code."""
    has_resonances = False
    """Whether it is an average over resonances, and so can give their `scatter`."""
    has_scatter = False
    """Whether the deck asks for `scatter`."""
    has_levels = False
    """Whether it gives single `resonances` at 0 K, which each experiment broadens."""

    def __init__(self, masses: Mapping[str, float]) -> None:
        self.masses = masses
        """Each nuclide's mass in neutron masses (AWR) by its name, or 0 if that is not known."""
        self.nuclides = tuple(masses)

    @property
    def has_structure(self) -> bool:
        """Whether a cross section may have peaks between the energies at which it is known."""
        return not (self.smooth or self.straight)

    def declare(self, root: Node) -> FilePriors | None:
        """Add to the deck's `parameters` any that the model's own section asks for."""
        return None

    def given(self, node: Node, declared: Collection[str]) -> "Model":
        """With those keys of its section `node` filled in that follow from the declared names."""
        return self

    def for_use(
        self,
        node: Node,
        highest: Mapping[Reaction, float],
        shielded: Collection[str],
        has_run: bool,
    ) -> "Model":
        """The same for those that follow from each reaction's highest energy in the deck.

        The nuclides that are `shielded` are in thick samples. `has_run` says that the deck is read
        back from a result, which must not be refused for a key that it could not have had.
        """
        return self

    def quantities(
        self, reactions: Collection[Reaction], declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        """The inputs on which these reactions depend, given the names that the deck declares.

        Raises InputError for a reaction that the model cannot give, saying what is missing.
        """
        raise NotImplementedError

    def stage(
        self,
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        """The cross sections as a function of the `free` quantities, in that order.

        `free` gives their prior means, on which a default may depend.
        Outputs are concatenated in the order of `energies`. A quantity in neither `fixed` nor
        `free` takes its default. One that these reactions do not depend on has zero derivative.
        """
        raise NotImplementedError

    def resonances(
        self, nuclide: str, fixed: Mapping[str, float], free: Mapping[str, float]
    ) -> LevelList:
        """If it `has_levels`: where they are at these values."""
        raise NotImplementedError

    def span(self, nuclide: str) -> tuple[float, float]:
        """If it `has_levels`: the ends of its resolved range in eV. A table's top is infinite."""
        raise NotImplementedError

    def stage_on_panels(
        self,
        panels: Mapping[str, "Panels"],
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        """If it `has_levels`: a `stage` in which each reaction begins with its nuclide's `panels`.

        The outputs on those are of the cross section's least-squares polynomials.
        """
        raise NotImplementedError

    def defaults(
        self, reactions: Collection[Reaction], values: Mapping[str, float]
    ) -> Sequence[str]:
        """What these reactions use that the deck does not give, such as "Rinf1 = 0".

        `values` holds the quantities that the deck declares, the free ones at their prior means.
        """
        return [
            f"{name} = {default:.7g} {unit}".rstrip()
            for name, (unit, _, default) in self.quantities(reactions, values).items()
            if name not in values
        ]

    def thresholds(self, reaction: Reaction) -> Sequence[float]:
        """Ascending energies just above which the cross section varies as √(E − threshold)."""
        return ()

    def check_energies(
        self, reaction: Reaction, low: float, high: float, values: Mapping[str, float]
    ) -> None:
        """Raise InputError unless the model holds from `low` to `high`, at these `values`."""
        if not low > 0:
            raise InputError(f"the model needs energies above zero, not {low:g} eV")

    def partials(self, nuclide: str, names: Collection[str]) -> list[str]:
        """The known parts of the total, in a deck that uses these reactions."""
        levels = [name for name in names if name.startswith("inelastic_")]
        inelastic = ["inelastic"] if "inelastic" in names else levels
        return [name for name in ("elastic", "capture", "fission") if name in names] + inelastic

    def with_next_term(self, nuclides: Collection[str]) -> NextTerm | None:
        """The model with these nuclides' first omitted term, if it is a series that is cut off."""
        return None

    def with_other_structure(self, nuclide: str, high: float) -> Sequence[NextTerm]:
        """The model with what it may lack of the nuclide's structure, up to `high` in eV."""
        return ()

    def scatter(self, reactions: Collection[Reaction], values: Mapping[str, float]) -> Scatter:
        """The scatter of these reactions, where `values` holds all that the deck declares."""
        raise NotImplementedError

    def shielding_quantities(
        self, nuclide: str, declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        """The inputs on which `shielding` depends, besides those of the total."""
        raise InputError("only a model of type urr has resonances to compute self-shielding from")

    def shielding(
        self,
        nuclide: str,
        reactions: Sequence[str],
        values: Mapping[str, float],
        energies: Array,
        thicknesses: Array,
        temperature: float,
    ) -> Shielding:
        """For `reactions` out of capture and fission, where `values` holds all that is declared.

        `thicknesses` are the nuclide's own atoms/barn, and the effective `temperature` is in K.
        """
        raise NotImplementedError

    def nucleus(self, nuclide: str) -> "Nucleus":
        """The nuclide's average resonance structure, which an ENDF-6 export needs."""
        raise InputError("only a urr or resolved model has resonance parameters to write as ENDF")

    def label(self, reaction: Reaction) -> str:
        """`capture`, or with several nuclides, `U-238.capture`."""
        return f"{reaction.nuclide}.{reaction.name}" if len(self.nuclides) > 1 else reaction.name
