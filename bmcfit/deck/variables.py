"""The deck's parameters and nuisance parameters, and the use that each is put to."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.node import Node
from bmcfit.deck.priors import lost_percent_sign, read_correlations, read_prior
from bmcfit.errors import spelling_hint, suggestion
from bmcfit.inference.priors.joint import Prior
from bmcfit.inference.priors.marginals import Marginal, NormalPrior

MAX_PARAMETERS = 1000
MAX_VARIABLES = 3000
"""Parameters and nuisance parameters together, generated ones included."""


class Quantity(NamedTuple):
    """A model input, which a deck may fix, fit or marginalise."""

    unit: str
    """eV, b, fm, another fixed unit such as 1/MeV, or empty."""
    positive: bool
    default: float | None = None
    """None if the deck must give it."""


class FilePriors(NamedTuple):
    """What a model's own file adds to the priors under `parameters`, and its warnings."""

    correlations: Sequence[tuple[Sequence[str], Array]] = ()
    """Names under `parameters`, and their positive definite correlation matrix."""
    warnings: Sequence[str] = ()


class Variables:
    """What a deck declares, and what its sections add.

    A name's unit and sign are known only to what uses it, so its prior is read at that point.
    Wherever a value is returned, a float is a fixed number and a str is a free variable's name.
    """

    def __init__(self, deck: Node, from_files: FilePriors | None = None) -> None:
        """`deck` is the root, of which `parameters`, `nuisance` and `correlations` are read."""
        self._deck, self._from_files = deck, from_files or FilePriors()
        self._declared: dict[str, Node] = {}
        self._rows: dict[str, int] = {}
        self._marginals: dict[str, Marginal] = {}
        self._positive: set[str] = set()
        self._wanted: set[str] = set()
        self._generated: set[str] = set()
        self.units: dict[str, str] = {}
        """The unit of each name that is in use."""
        self.warnings = {warning: warning for warning in self._from_files.warnings}
        """About the priors. One about a single name's is under that name."""
        self._declare("parameters", MAX_PARAMETERS)
        self.n = len(self._rows)
        """How many of `names` are parameters. The rest are nuisance parameters."""
        self._declare("nuisance", MAX_VARIABLES)

    @property
    def declared(self) -> Collection[str]:
        """Every name under `parameters` and `nuisance`, fixed or not."""
        return self._declared.keys()

    @property
    def names(self) -> tuple[str, ...]:
        """The free variables so far. A variable's row never changes."""
        return tuple(self._rows)

    def row(self, name: str) -> int:
        return self._rows[name]

    def marginal(self, name: str) -> Marginal:
        """The prior of a free variable that is in use."""
        return self._marginals[name]

    def use(self, name: str, unit: str, positive: bool) -> float | str:
        """Put a declared name to use."""
        node = self._declared[name]
        if self.units.setdefault(name, unit) != unit:
            units = " and ".join(f"in {u}" if u else "as a ratio" for u in (self.units[name], unit))
            raise node.key_error(f"'{name}' is used both {units}")
        if positive:
            self._positive.add(name)
        if node.is_mapping:
            self._read_prior(name, node, unit, name in self._positive)
            return name
        return _fixed_value(node, unit, positive)

    def resolve(self, node: Node, name: str, unit: str, positive: bool) -> float | str:
        """A number, a declared name, or a prior, which becomes the nuisance parameter `name`."""
        if node.is_mapping:
            if name in self._declared or name in self._rows:
                raise node.error(f"this prior would be called '{name}', but that name is taken")
            self._add(name, node)
            self._read_prior(name, node, unit, positive)
            self.units[name] = unit
            return name
        if isinstance(node.value, str) and node.value in self._declared:
            return self.use(node.value, unit, positive)
        if node.is_quantity or not isinstance(node.value, str):
            return _fixed_value(node, unit, positive)
        hint = suggestion(node.value, self._declared)
        raise node.error(f"'{node.value}' is not declared under parameters or nuisance{hint}")

    def unit_normal(self, name: str, node: Node) -> str:
        """Add a standard normal nuisance parameter for `node`. Asking again shares it."""
        if name not in self._generated:
            if name in self._declared or name in self._rows:
                raise node.error(f"this needs the name '{name}', but that name is taken")
            self._add(name, node)
            self._generated.add(name)
            self._marginals[name] = NormalPrior(0.0, 1.0)
            self.units[name] = ""
        return name

    def bind(self, quantities: Mapping[str, Quantity]) -> tuple[dict[str, float], list[str]]:
        """Use those of a model's quantities that are declared: fixed values, and free names."""
        self._wanted.update(quantities)
        fixed: dict[str, float] = {}
        free: list[str] = []
        for name, quantity in quantities.items():
            if name not in self._declared:
                if quantity.default is None:
                    raise self._missing(name)
                continue
            # A positive quantity whose default is zero may also be fixed at zero.
            value = self.use(name, quantity.unit, quantity.positive and quantity.default != 0)
            if isinstance(value, str):
                self.use(name, quantity.unit, quantity.positive)
                free.append(name)
                continue
            if quantity.positive and value < 0:
                raise self._declared[name].error(f"cannot be negative, but is {value:g}")
            fixed[name] = value
        return fixed, free

    def prior(self) -> Prior:
        """The joint prior of `names`, once every section has been read."""
        for name, node in self._declared.items():
            if name not in self.units:
                hint = spelling_hint(name, sorted(self._wanted - set(self._declared)))
                raise node.key_error(f"nothing in the model or experiments uses '{name}'{hint}")
        if self.n == 0:
            raise self._deck["parameters"].error("nothing to fit: give a parameter an uncertainty")
        marginals = [self._marginals[name] for name in self._rows]
        correlations = self._deck.get("correlations")
        start = None
        for names, matrix in self._from_files.correlations:
            rows = [self._rows[name] for name in names]
            start = np.eye(len(marginals)) if start is None else start
            start[np.ix_(rows, rows)] = matrix
        if correlations is None:
            return Prior(marginals, start)
        with correlations.blame():
            return Prior(marginals, read_correlations(correlations, self.names, self.n, start))

    def _read_prior(self, name: str, node: Node, unit: str, positive: bool) -> None:
        self._marginals[name] = read_prior(node, unit, positive)
        if positive and lost_percent_sign(node, unit):
            self.warnings[name] = (
                f"{name} is positive, but its uncertainty of {node['uncertainty'].value} reaches "
                "past zero: that number is absolute, and a relative one is written with %"
            )

    def _declare(self, section: str, limit: int) -> None:
        entries = self._deck[section].entries() if section in self._deck else {}
        for name, node in entries.items():
            if name in self._declared:
                raise node.key_error(f"'{name}' is under both parameters and nuisance")
            self._declared[name] = node
            if node.is_mapping:
                self._add(name, node, limit)

    def _add(self, name: str, node: Node, limit: int = MAX_VARIABLES) -> None:
        if len(self._rows) == limit:
            kind = "parameters" if limit == MAX_PARAMETERS else "parameters and nuisance parameters"
            raise node.error(f"past the limit of {limit:,} {kind}")
        self._rows[name] = len(self._rows)

    def _missing(self, name: str) -> Exception:
        cause = f"the model needs '{name}': give it a number or a prior"
        strays = [other for other in self._declared if other not in self._wanted]
        for stray in strays:
            if spelling_hint(stray, [name]):
                return self._declared[stray].key_error(f"{cause}; is '{stray}' meant to be it?")
        return self._deck["parameters"].key_error(cause)


def _fixed_value(node: Node, unit: str, positive: bool) -> float:
    if isinstance(node.value, str) and node.value.endswith("%"):
        raise node.error(f"for an uncertainty, write {{value: ..., uncertainty: {node.value}}}")
    return node.quantity(unit, positive=positive)
