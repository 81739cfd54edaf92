"""Numbers, tables and paragraphs for a terminal."""

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from bmcfit.results.record import CrossSection, IntegralQuantities, Multigroup, Predicted, Result

WIDTH = 100


def printable(text: str) -> str:
    """A user's text on one line, with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_units(names: Sequence[str], units: Sequence[str]) -> list[str]:
    return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]


def more(count: int, shown: int, where: str = "") -> list[str]:
    """The last line of a list that was cut short, if it was."""
    return [f"... and {count - shown:,} more{where}"] if count > shown else []


def listed(names: Sequence[str], most: int = 6) -> str:
    further = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + further


def paragraphs(texts: Iterable[str]) -> list[str]:
    """The lines of these texts, wrapped with a hanging indent."""
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(printable(text))]


def page(sections: Iterable[Sequence[str]]) -> str:
    """Sections of lines, with an empty line between them."""
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> list[str]:
    """Lines whose first `left` columns are flush left, and the rest flush right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def formatter(value: float, std: float) -> Callable[[float], str]:
    """A format that shows `std` to three digits, for it and for numbers that go with `value`."""
    size = max(abs(value), std)
    if not (std > 0 and math.isfinite(value + std)):
        return "{:.6g}".format
    exponent = 0 if 1e-2 <= size < 1e6 else math.floor(math.log10(size))
    decimals = min(max(exponent + 2 - math.floor(math.log10(std)), 0), 15)
    suffix = f"e{exponent}" if exponent else ""
    return lambda number: f"{number / 10.0**exponent:z.{decimals}f}{suffix}"


def percent(std: float, value: float) -> str:
    """`std` relative to `value`, where that means something."""
    return f"{100 * std / abs(value):#.3g}%".replace(".%", "%") if std < abs(value) else ""


def offset(value: float, std: float) -> tuple[str, str]:
    """A relative offset and its standard deviation, as percentages. Empty if there is none."""
    if not 0 < std < 10:
        return "", ""
    decimals = min(max(1 - math.floor(math.log10(100 * std)), 0), 6)
    return f"{100 * value:+z.{decimals}f}%", f"{100 * std:.{decimals}f}%"


def energy(value: float) -> str:
    """An energy in eV, in the unit that suits it."""
    scale, unit = (1e6, "MeV") if value >= 1e6 else (1e3, "keV") if value >= 1e3 else (1.0, "eV")
    return f"{value / scale:.8g} {unit}"


def point_labels(sections: Mapping[str, CrossSection]) -> list[str]:
    """A name for each pointwise cross section, in their order."""
    return [f"{name} at {energy(e)}" for name, each in sections.items() for e in each.energy]


def group_labels(groups: Multigroup) -> list[str]:
    """A name for each multigroup cross section, in their order."""
    spans = [f"{energy(low)} to {energy(high)}" for low, high in pairwise(groups.bounds)]
    return [f"{reaction} from {span}" for reaction in groups.reactions for span in spans]


def integral_labels(found: IntegralQuantities) -> list[str]:
    """A name for each thermal value and resonance integral, in their order."""
    labels = [] if found.thermal_energy is None else [f"thermal {r}" for r in found.reactions]
    if found.integral_bounds is not None:
        for reaction, (low, high) in zip(found.reactions, found.integral_bounds, strict=True):
            labels.append(f"{reaction} integral from {energy(low)} to {energy(high)}")
    return labels


def predicted(result: Result) -> tuple[list[str], list[Predicted]]:
    """A name for each predicted value, and the records that hold those values in turn."""
    labels = point_labels(result.cross_sections)
    records: list[Predicted] = [*result.cross_sections.values()]
    if groups := result.multigroup:
        labels, records = labels + group_labels(groups), [*records, groups]
    if found := result.integral_quantities:
        labels, records = labels + integral_labels(found), [*records, found]
    return labels, records


def prediction_notes(result: Result) -> list[str]:
    """What a reader must know of the predictions of a model that has levels."""
    if result.prediction_temperature is None or not predicted(result)[0]:
        return []
    notes = [f"The predictions are for {result.prediction_temperature:g} K."]
    if (found := result.integral_quantities) and found.thermal_energy is not None:
        notes.append(f"Thermal values are at {energy(found.thermal_energy)}.")
    if found and found.integral_bounds is not None:
        notes.append("An integral is that of sigma dE/E, and includes nothing above its top.")
    return [*notes, "Levels that the deck does not vary add nothing to the uncertainties."]
