"""The text of the matrices in MF32 and MF33, which hold nearly all of a tape's numbers.

The parser's own writer takes some 50 times as long for each number, and gives the same digits.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.records import FIELD_WIDTH, TEXT_WIDTH, number
from bmcfit.formats.endf.tape import Section

_STAND_IN = {"LB": 6, "NER": 2, "NEC": 2, "ER": [-1.0, 0.0], "EC": [0.0, 0.0], "F": [[0.0]]}
"""A term of two records, which its negative energy tells from any real one."""
_STAND_IN_RECORD = "-1.000000+0" + " 0.000000+0" * 4
_SMALLEST = 1e-99
"""Less is written as zero, since its exponent would take a third digit."""


def with_matrices(section: Section, write: Callable[[Section], list[str]]) -> list[str]:
    """The records of a section of MF33, of which `write` does all but the new matrices."""
    parts: list[Section] = []
    matrices: list[Section] = []
    for part in section.get("subsection", ()):
        terms = part.get("ni_subsection", ())
        matrices += filter(_is_new, terms)
        parts.append(part | {"ni_subsection": [_STAND_IN if _is_new(t) else t for t in terms]})
    lines: list[str] = []
    left = iter(matrices)
    for line in write(section | {"subsection": parts}):
        if line.startswith(_STAND_IN_RECORD) and lines[-1][33:66].split() == ["6", "5", "2"]:
            lines[-1:] = _records(next(left), line[TEXT_WIDTH:75])
        else:
            lines.append(line)
    return lines


def _is_new(term: Section) -> bool:
    """Whether it is a matrix of our own numbers. Those that were read keep their digits."""
    return term["LB"] in (5, 6) and type(term["F"][0][0]) is float


def _records(term: Section, control: str) -> list[str]:
    """A LIST record and its body, whose lines end in the columns `control`."""
    bounds = [term["E"]] if term["LB"] == 5 else [term["ER"], term["EC"]]
    values = np.fromiter(chain(*bounds, *term["F"]), float)
    counts = (term.get("LS", 0), term["LB"], len(values), len(bounds[0]))
    return [line + control for line in as_lines(head_record(*counts) + as_fields(values))]


def head_record(*counts: int, first: float = 0.0, second: float = 0.0) -> str:
    """The 66 columns of a CONT record, or of the head of a LIST: two numbers, and four counts."""
    numbers = precise_field(first) + precise_field(second)
    return numbers + "".join(f"{count:{FIELD_WIDTH}}" for count in counts)


def as_lines(text: str) -> list[str]:
    """Fields, six to a line."""
    starts = range(0, len(text), TEXT_WIDTH)
    return [text[start : start + TEXT_WIDTH].ljust(TEXT_WIDTH) for start in starts]


def precise_field(value: float) -> str:
    """With no exponent, as in 1234.56789, wherever that keeps more of the number's digits."""
    value = float(value)
    mantissa, exponent = f"{value: .6e}".split("e")
    if abs(int(exponent)) > 9:
        return as_fields(np.array([value]))
    usual = f"{mantissa}{int(exponent):+}"
    fixed = f"{value: .{max(FIELD_WIDTH - 3 - max(int(exponent), 0), 0)}f}".rjust(FIELD_WIDTH)
    errors = [abs((number(text) or 0.0) - value) for text in (usual, fixed)]
    return fixed if errors[1] < errors[0] and "." in fixed else usual


def as_fields(values: Array) -> str:
    """Finite numbers in 11 columns each, as in -1.234567+8 and 1.23457-12."""
    size = np.abs(values)
    is_zero = size < _SMALLEST
    size[is_zero] = 1
    exponent = np.floor(np.log10(size)).astype(np.int32)
    mantissa = size / 10.0**exponent
    # Rounding may carry into the next decade.
    carries = mantissa >= 10 - np.where(np.abs(exponent) < 10, 5e-7, 5e-6)
    exponent += carries
    mantissa[carries] = 1
    mantissa[is_zero], power = 0, np.abs(exponent)
    is_long = power >= 10
    digits = np.where(is_long, 10 * np.rint(mantissa * 1e5), np.rint(mantissa * 1e6))
    text, rest = np.empty((FIELD_WIDTH, len(values)), np.uint8), digits.astype(np.int32)
    for column in (8, 7, 6, 5, 4, 3, 1):
        rest, digit = np.divmod(rest, 10)
        text[column] = digit + ord("0")
    sign = np.where(exponent < 0, ord("-"), ord("+"))
    text[0], text[2] = np.where((values < 0) & ~is_zero, ord("-"), ord(" ")), ord(".")
    text[8] = np.where(is_long, sign, text[8])
    text[9] = np.where(is_long, power // 10 + ord("0"), sign)
    text[10] = power % 10 + ord("0")
    return text.T.tobytes().decode("ascii")
