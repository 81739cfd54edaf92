"""The structure of an EXFOR file: subentries, their keywords, and their tables of numbers.

A record is 66 columns. In a BIB section, columns 1-10 hold a keyword, 11 a pointer and the rest
text. COMMON and DATA have six fields of 11 columns to a record, and as many records to a row as
its fields need. Subentry 001 holds what applies to all the others of its entry.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.errors import InputError, Position
from bmcfit.formats.tables.lines import read_lines

_WIDTH = 11
_FIELDS_PER_RECORD = 6
_RECORD = _WIDTH * _FIELDS_PER_RECORD
_BRACKET = re.compile("[()]")
_SECTION_MARK = re.compile(r"\n((?:END)?(?:BIB|COMMON|DATA).*)")
_FORTRAN = re.compile(
    r"([-+]?) *(\d+\.?\d*|\.\d+)(?: *(?:[ED] *([-+]?)|([-+])) *(\d+))?", re.ASCII | re.IGNORECASE
)


def fortran_number(text: str) -> float | None:
    """A finite number such as `2.5`, `2.5E-03` or `2.5    -03`."""
    match = _FORTRAN.fullmatch(text.strip())
    if match is None:
        return None
    sign, digits, sign_after_e, lone_sign, exponent = match.groups("")
    number = float(f"{sign}{digits}e{sign_after_e}{lone_sign}{exponent or 0}")
    return number if math.isfinite(number) else None


class Record(NamedTuple):
    """A line of a BIB section."""

    line: int
    keyword: str
    pointer: str
    text: str


class Code(NamedTuple):
    """What stands in brackets at the start of a BIB record, and the free text after it."""

    line: int
    pointer: str
    code: str
    remark: str


class Field(NamedTuple):
    """A column of a COMMON or DATA section."""

    heading: str
    pointer: str
    unit: str
    section: "Section"
    number: int

    @property
    def position(self) -> Position:
        return self.section.position(0, self.number)

    def values(self) -> Array:
        """(rows,) in the field's own unit, and NaN where blank. COMMON has one row."""
        return self.section.values(self).copy()


class Section:
    """A COMMON or DATA section. Its rows are the headings, the units, and then the numbers."""

    def __init__(self, file: str, line: int, opening: str, records: Sequence[str]) -> None:
        self.file, self.line, self.records = file, line, list(records)
        self._values: dict[int, Array] = {}
        name, counts = opening[:10].strip(), opening[11:33].split()
        if not counts or not all(count.isdecimal() for count in counts) or not int(counts[0]):
            raise InputError(f"{name} must give its number of fields", Position(file, line))
        self.width = int(counts[0])
        self.height = math.ceil(self.width / _FIELDS_PER_RECORD)
        """How many records a row takes."""
        rows, spare = divmod(len(records), self.height)
        # A lost blank record would shift every later row, so rows of several must be counted.
        stated = self.height == 1 or int(counts[-1]) in (rows - 2, len(records))
        if spare or rows < 3 or not stated or (name == "COMMON" and rows != 3):
            raise InputError(
                f"this {name} section has {len(records)} records, which its counts "
                f"({', '.join(counts)}) do not allow: is a blank line lost or added?",
                Position(file, line),
            )
        self._check_margins()

    def _check_margins(self) -> None:
        end = _WIDTH * (self.width - _FIELDS_PER_RECORD * (self.height - 1))
        for index, record in enumerate(self.records):
            last = index % self.height == self.height - 1
            if "\t" in record or (last and record[end:].strip()):
                cause = f"this record does not keep to its {self.width} fields of 11 columns"
                raise InputError(cause, Position(self.file, self.line + 1 + index))

    @property
    def lines(self) -> IntArray:
        """The first line of each row of numbers."""
        return self.line + 1 + np.arange(2 * self.height, len(self.records), self.height)

    def position(self, row: int, number: int) -> Position:
        record, field = divmod(number, _FIELDS_PER_RECORD)
        return Position(self.file, self.line + 1 + row * self.height + record, field * _WIDTH + 1)

    def cells(self, number: int, rows: int | None = None) -> list[str]:
        record, field = divmod(number, _FIELDS_PER_RECORD)
        records = self.records[record : rows and rows * self.height : self.height]
        return [text[field * _WIDTH : (field + 1) * _WIDTH] for text in records]

    def values(self, field: Field) -> Array:
        """Each column is parsed once, however many sets and selections use it."""
        if field.number not in self._values:
            cells = self.cells(field.number)[2:]
            numbers = {cell: fortran_number(cell) if cell.strip() else np.nan for cell in {*cells}}
            values = [numbers[cell] for cell in cells]
            if None in values:
                row = values.index(None)
                cause = f"{cells[row].strip()!r} under {field.heading} is not a number"
                raise InputError(cause, self.position(row + 2, field.number))
            self._values[field.number] = np.array(values, float)
        return self._values[field.number]

    def fields(self) -> Iterator[Field]:
        for number in range(self.width):
            heading, unit = (cell.upper() for cell in self.cells(number, 2))
            yield Field(heading[:10].strip(), heading[10:].strip(), unit.strip(), self, number)


class Subentry:
    """One subentry, parsed only when it is used, so that a fault in another does no harm."""

    def __init__(self, file: str, line: int, records: Sequence[str], first: "Subentry | None"):
        self.position = Position(file, line)
        self.number = "".join(records[0][11:22].split()).upper()
        self.date = records[0][22:33].strip().zfill(8)
        """Of its last change, as YYYYMMDD. Old copies leave out the century, which sorts first."""
        same_entry = first is not None and first.number[:-3] == self.number[:-3]
        self._first = first if same_entry else None
        # As one text, which takes half the memory of its lines.
        self._line, self._text = line, "\n".join(records)
        self._codes: dict[str, list[Code]] = {}

    def mentions(self, text: str) -> bool:
        """Whether it or its first subentry holds this text. That needs no parsing."""
        return text in self._text or (self._first is not None and self._first.mentions(text))

    @cached_property
    def _blocks(self) -> dict[str, tuple[int, slice]]:
        """Each section's line, and its part of the text from its opening record on."""
        blocks: dict[str, tuple[int, slice]] = {}
        text, name, start, opening, index, passed = self._text, "", 0, 0, 0, 0
        for mark in _SECTION_MARK.finditer(text):
            index += text.count("\n", passed, mark.start(1))
            keyword, passed = mark[1][:10].rstrip(), mark.start(1)
            if not name and keyword in ("BIB", "COMMON", "DATA"):
                name, start, opening = keyword, index, passed
                if name in blocks:
                    raise self._error(index, f"subentry {self.number} has a second {name} section")
            elif keyword == f"END{name}":
                blocks[name], name = (self._line + start, slice(opening, mark.start())), ""
            elif keyword in ("ENDBIB", "ENDCOMMON", "ENDDATA"):
                raise self._error(index, f"{keyword} closes no section that is open")
        if name:
            raise self._error(
                start, f"this {name} section has no END{name}: is the file cut short?"
            )
        return blocks

    def _error(self, index: int, cause: str) -> InputError:
        return InputError(cause, self.position._replace(line=self._line + index))

    def _section(self, name: str) -> Section | None:
        return Section(self.position.file, *self._block(name)) if name in self._blocks else None

    def _block(self, name: str) -> tuple[int, str, list[str]]:
        """A section's line, opening record and contents."""
        line, part = self._blocks.get(name, (0, slice(0)))
        opening, *contents = self._text[part].split("\n")
        return line, opening, contents

    @cached_property
    def data(self) -> Section | None:
        return self._section("DATA")

    @cached_property
    def fields(self) -> list[Field]:
        """Those of DATA, then of COMMON, then of the first subentry's COMMON."""
        sections = (self.data, self._section("COMMON"))
        own = [field for section in sections if section for field in section.fields()]
        return own + (self._first.fields if self._first else [])

    @cached_property
    def records(self) -> list[Record]:
        """This subentry's BIB records, then the first's. A pointer holds until the next keyword."""
        line, _, texts = self._block("BIB")
        records = []
        keyword = pointer = ""
        for number, text in enumerate(texts, line + 1):
            if text[:10].strip():
                keyword, pointer = text[:10].strip(), ""
            pointer = text[10:11].strip() or pointer
            records.append(Record(number, keyword, pointer, text[11:]))
        return records + (self._first.records if self._first else [])

    def codes(self, keyword: str) -> list[Code]:
        """The codes under a keyword. One may run over several records."""
        if keyword not in self._codes:
            self._codes[keyword] = self._read_codes(keyword)
        return self._codes[keyword].copy()

    def _read_codes(self, keyword: str) -> list[Code]:
        groups: list[list[Record]] = []
        depth, is_open = 0, False
        for record in self.records:
            if record.keyword != keyword:
                depth, is_open = 0, False
                continue
            if depth == 0 and record.text.startswith("("):
                groups.append([])
                is_open = True
            if is_open:
                groups[-1].append(record)
            if depth or record.text.startswith("("):
                depth = _depth_after(record.text, depth)[0]
        return [_code(group) for group in groups]


def _depth_after(text: str, depth: int) -> tuple[int, int]:
    """How many brackets are open at the end of a code's text, and where that end is."""
    for bracket in _BRACKET.finditer(text):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            return 0, bracket.start()
    return depth, len(text)


def _code(records: Sequence[Record]) -> Code:
    text = " ".join(record.text for record in records)
    end = _depth_after(text, 0)[1]
    remark = " ".join(text[end + 1 :].split())
    return Code(records[0].line, records[0].pointer, "".join(text[1:end].split()).upper(), remark)


def read_subentries(content: bytes, file: str) -> list[Subentry]:
    """Every subentry of every entry in a file, but for the first of each, which holds no data."""
    records = [line[:_RECORD] for line in read_lines(content, file)]
    starts = [index for index, record in enumerate(records) if record.startswith("SUBENT ")]
    if not starts:
        raise InputError("this is not an EXFOR file: it has no SUBENT record", Position(file, 1))
    subentries = []
    first = None
    for start, end in zip(starts, [*starts[1:], len(records)], strict=True):
        subentry = Subentry(file, start + 1, records[start:end], first)
        if subentry.number.endswith("001"):
            first = Subentry(file, start + 1, records[start:end], None)
        else:
            subentries.append(subentry)
    return subentries
