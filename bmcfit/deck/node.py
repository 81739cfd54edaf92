"""A value in a deck, which knows where it was written.

Readers take values through the typed accessors. These raise errors that name the place, and note
each value's type and each default used, so that `Node.resolved` is the deck as it was understood.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from bmcfit.deck import units
from bmcfit.errors import InputError, Position, spelling_hint, suggestion

Value: TypeAlias = "str | list[Node] | dict[str, Node] | None"


class Origin(NamedTuple):
    """Where the files that a document names are to be found."""

    folder: Path = Path()
    prefix: str = ""
    """The path to `folder` from the folder of the deck that is being run."""
    stored: Mapping[str, bytes] | None = None
    """If the document came out of a result: its files, in place of those on disk."""


class Node:
    """Text, a list, a mapping or nothing. Text has no type until a reader asks for one."""

    def __init__(self, value: Value, position: Position, origin: Origin, path: str = "") -> None:
        self.value = value
        self.position = position
        self.key_position = position
        self.origin = origin
        self.path = path
        """The keys that lead here, such as `solver.seed`."""
        self.typed: str | float | bool | None = None
        """The value as a reader understood it, which the resolved deck shows for the text."""
        self.stored_as: str | None = None
        """If this names a file: that file's name inside a result."""
        self.is_inferred = False
        """Whether a reader worked this out, where the deck was silent."""

    # Errors

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}" if self.path else cause, self.position)

    def key_error(self, cause: str) -> InputError:
        """An error about the key under which this value stands."""
        return InputError(cause, self.key_position)

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Give this position to an InputError that is raised without one."""
        try:
            yield
        except InputError as error:
            if error.position is not None:
                raise
            raise self.error(error.cause) from None

    def _expected(self, what: str) -> InputError:
        kinds = {dict: "a mapping", list: "a list", type(None): "nothing"}
        found = kinds.get(type(self.value)) or f"'{self.value}'"
        return self.error(f"expected {what}, but found {found}")

    # Kinds

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def is_quantity(self) -> bool:
        """Whether this is a number, with or without a unit."""
        return isinstance(self.value, str) and units.is_quantity(self.value)

    # Mappings and lists. A key with nothing after it is an empty one.

    def entries(self) -> dict[str, "Node"]:
        """A mapping whose keys the user chooses."""
        if self.value is None:
            self.value = {}
        if not isinstance(self.value, dict):
            raise self._expected("a mapping of keys to values")
        return self.value

    def mapping(self, keys: Collection[str]) -> "Node":
        """This node, once it is known to be a mapping with no keys but these."""
        for key, child in self.entries().items():
            if key not in keys:
                place = f" in {self.path}" if self.path else ""
                hint = suggestion(key, keys)
                if key.isdigit() or (key[:1].isdigit() and child.value is None):
                    hint = "; write decimals with a point, since a comma ends a value"
                elif ":" in key and child.value is None:
                    hint = "; put a space after the colon"
                raise child.key_error(f"unknown key '{key}'{place}{hint}")
        return self

    def selector(self, key: str) -> "Node":
        """The value of a required key that decides which others are known, such as `type`."""
        for other, child in self.entries().items():
            if key not in self and (hint := spelling_hint(other, [key])):
                raise child.key_error(f"unknown key '{other}' in {self.path}{hint}")
        return self[key]

    def __contains__(self, key: str) -> bool:
        return key in self.entries()

    def __getitem__(self, key: str) -> "Node":
        """A required key's value."""
        if key not in self:
            raise self.key_error(f"{self.path or 'the deck'} needs the key '{key}'")
        return self.entries()[key]

    def get(self, key: str) -> "Node | None":
        return self.entries().get(key)

    def default(self, key: str, value: object) -> "Node":
        """A key's value, or else `value` (plain Python data), which joins the resolved deck."""
        if key not in self:
            self.entries()[key] = self._from_data(value, self.path_to(key))
        return self[key]

    def infer(self, key: str, value: object) -> "Node":
        """The same for a default that follows from other keys or from the data.

        A result that is run again infers it anew, since a changed key may lead to another.
        """
        if key not in self:
            self.default(key, value).is_inferred = True
        return self[key]

    def rewrite(self, data: object) -> None:
        """Put plain Python data of the same meaning in place of what was typed."""
        self.value = self._from_data(data, self.path).value

    def path_to(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def _from_data(self, data: object, path: str) -> "Node":
        value: Value
        if isinstance(data, dict):
            value = {key: self._from_data(item, f"{path}.{key}") for key, item in data.items()}
        elif isinstance(data, list | tuple):
            value = [self._from_data(item, path) for item in data]
        else:
            value = None if data is None else str(data)
        return Node(value, self.key_position, self.origin, path)

    def sequence(self, length: int | None = None) -> list["Node"]:
        if self.value is None:
            self.value = []
        if not isinstance(self.value, list):
            raise self._expected("a list")
        if length is not None and len(self.value) != length:
            raise self.error(f"expected a list of {length} items, but found {len(self.value)}")
        return self.value

    def one_or_more(self) -> list["Node"]:
        """A list's items, or the one value that stands for a list."""
        return self.sequence() if self.is_list or self.value is None else [self]

    # Single values

    def _scalar(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self._expected(what)
        return self.value

    def text(self) -> str:
        """The value as it was typed, even if it looks like a number."""
        return self._scalar("text")

    def choice(self, options: Collection[str]) -> str:
        """One of `options`, in any letter case."""
        word = self._scalar(f"one of {', '.join(options)}")
        matches = [word] if word in options else [o for o in options if o.lower() == word.lower()]
        if len(matches) != 1:
            raise self.error(f"unknown value '{word}'{suggestion(word, options)}")
        self.typed = matches[0]
        return matches[0]

    def boolean(self) -> bool:
        word = self._scalar("true or false").lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise self._expected("true or false")
        self.typed = truth = word in ("true", "yes", "on")
        return truth

    def number(self, *, positive: bool = False) -> float:
        """A finite number with no unit."""
        return self.quantity("", positive=positive)

    def integer(self, low: int = 0, high: int | None = None) -> int:
        """A whole number from `low` to `high`."""
        text = self._scalar("a whole number")
        number = self.number()
        if not number.is_integer():
            raise self._expected("a whole number")
        whole = int(text) if text.isdecimal() and len(text) < 100 else int(number)
        if whole < low or (high is not None and whole > high):
            limits = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
            raise self.error(f"must be {limits}, not {text}")
        self.typed = whole
        return whole

    def quantity(self, unit: str, *, positive: bool = False) -> float:
        """A finite value in `unit` (eV, b, fm, ...), which a bare number is taken to be in.

        Temperatures, times and lengths in the laboratory have no usual unit, so theirs is needed.
        """
        text = self._scalar("a number")
        with self.blame():
            value = units.parse_quantity(text, unit)
        if unit in ("K", "cm", "µs") and value and not units.as_written(text)[1]:
            raise self.error(f"this needs its unit, as in `{text} {unit}` if that is meant")
        if positive and value <= 0:
            raise self.error(f"must be above zero, not {text}")
        if text[-1].isdigit():
            self.typed = int(value) if text.lstrip("-").isdecimal() else value
        return value

    def quantities(
        self, unit: str, length: int | None = None, *, positive: bool = False
    ) -> list[float]:
        """A list of values in `unit`."""
        items = self.sequence(length)
        refuse_lost_units(items, unit)
        return [item.quantity(unit, positive=positive) for item in items]

    def energies(self, length: int | None = None, *, positive: bool = False) -> list[float]:
        """A list of energies in eV."""
        return self.quantities("eV", length, positive=positive)

    def uncertainty(self, unit: str) -> units.StatedUncertainty:
        """A positive standard deviation: `10%`, or a quantity in `unit`."""
        with self.blame():
            uncertainty = units.parse_uncertainty(self._scalar("a number or a percentage"), unit)
        if uncertainty.amount <= 0:
            raise self.error(f"an uncertainty must be above zero, not {self.value}")
        if not uncertainty.relative:
            self.quantity(unit)
        return uncertainty

    def resolved(self, *, stored: bool = False, inferred: bool = True) -> Any:
        """Plain data with its defaults, but for the inferred ones if `inferred` is false.

        With `stored`, files have their names in a result.
        """
        if isinstance(self.value, dict):
            # Inferred keys come last, wherever a reader added them, so a rerun gives the same text.
            children = sorted(self.value.items(), key=lambda item: item[1].is_inferred)
            return {
                key: child.resolved(stored=stored, inferred=inferred)
                for key, child in children
                if inferred or not child.is_inferred
            }
        if isinstance(self.value, list):
            return [child.resolved(stored=stored, inferred=inferred) for child in self.value]
        if stored and self.stored_as is not None:
            return self.stored_as
        return self.value if self.typed is None else self.typed


def refuse_lost_units(nodes: Iterable[Node], unit: str) -> None:
    """Among numbers that belong together, all have a unit or none has.

    The 25 of `[25, 50 keV]` would be in eV, which is seldom meant. Zero needs no unit, and names
    and percentages do not count.
    """
    bare, with_unit = [], []
    for node in nodes:
        if node.is_quantity:
            with node.blame():
                number, symbol = units.as_written(node.text())
            if symbol not in ("", "%"):
                with_unit.append((node, symbol))
            elif number and not symbol:
                bare.append(node)
    # A result runs again as it ran, so only what is newly written is held to this.
    is_new = any(node.origin.stored is None for node in (*bare, *(node for node, _ in with_unit)))
    if bare and with_unit and is_new:
        neighbour, symbol = with_unit[0]
        neighbour.quantity(unit)  # A unit that is wrong is the first thing to mend.
        choices = " or ".join(f"`{bare[0].value} {each}`" for each in dict.fromkeys((symbol, unit)))
        raise bare[0].error(
            f"{bare[0].value} has no unit, but {neighbour.value} beside it has one. "
            f"Each number takes its own: write {choices}"
        )


def option_energies(option: str, texts: Iterable[str]) -> list[float]:
    """The energies that follow an option of the command line, in eV, by the rules of a deck."""
    position, origin, texts = Position(option), Origin(), list(texts)
    if unit := next((text for text in texts if text.lower() in ("ev", "kev", "mev")), None):
        raise InputError(f"join each number to its unit, as in 5{unit}", position)
    return Node([Node(text, position, origin) for text in texts], position, origin).energies()
