"""Writing a material. A number that was read keeps its digits, even in a new section."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from bmcfit.arrays import Array
from bmcfit.formats.endf.matrix_text import with_matrices
from bmcfit.formats.endf.records import EMPTY, HEADER, TEXT_WIDTH, Records, plain
from bmcfit.formats.endf.tape import NEUTRON_SUBLIBRARY, Material, Section, parser

_LABEL = "Written by bmcfit"
"""By this `formats.replacing` knows our own tapes."""
HIGHEST_ENERGY = 2e7
"""eV. The least that ENDF-6 allows as an evaluation's upper limit."""


def new_material(number: int, name: str, charge: int, awr: float) -> Material:
    """A material that has only its header. `name` is as U-238 or Am-242m."""
    symbol, rest = name.split("-")
    mass_number, isomer, _ = rest.partition("m")
    header: Section = {"MAT": number, "MF": 1, "MT": 451, "AWR": awr, "EMAX": HIGHEST_ENERGY}
    header |= {"ZA": 1000.0 * charge + int(mass_number), "NSUB": NEUTRON_SUBLIBRARY}
    header |= {"LRP": 1, "NMOD": 1, "NFOR": 6, "AWI": 1.0, "ELIS": 0.0, "STA": 0.0, "TEMP": 0.0}
    header |= dict.fromkeys(("LFI", "NLIB", "LIS", "LISO", "LREL", "NVER", "LDRV"), 0)
    widths = {"ALAB": 11, "EDATE": 10, "AUTH": 33, "REF": 21, "DDATE": 10, "RDATE": 10, "ENDATE": 8}
    header |= {key: " " * width for key, width in widths.items()}
    header["ZSYMAM"] = f"{charge:3}-{symbol:2}-{mass_number:>3}{isomer.upper():1}"
    kind = [f"----bmcfit            MATERIAL {number}", "-----INCIDENT NEUTRON DATA"]
    header["HSUB"] = [line.ljust(TEXT_WIDTH) for line in (*kind, "------ENDF-6 FORMAT")]
    header |= {"DESCRIPTION": [], "MFx": [], "MTx": [], "MOD": []}
    return Material(name, {1: {451: header}}, {})


def as_text(section: Section) -> Records:
    return Records(with_matrices(section, _lines) if section["MF"] == 33 else _lines(section))


def _lines(section: Section) -> list[str]:
    lines: list[str] = parser().write({section["MF"]: {section["MT"]: section}})
    return lines[:-4]  # Less SEND, FEND, MEND and TEND.


def with_texts(material: Material) -> Material:
    """A copy that has the text of every section but the header, which many tapes can then share."""
    material = material.copy()
    for mf, mt in material.places:
        if (mf, mt) != HEADER and (mf, mt) not in material.texts:
            material.texts[mf, mt] = as_text(material.files[mf][mt])
    return material


def write_material(material: Material, description: Sequence[str]) -> bytes:
    """A tape of this material, with these paragraphs before its own and with a true directory."""
    places, texts = material.places, with_texts(material).texts
    header = dict(material.header)
    text = header["DESCRIPTION"] = [*_text(description), *header.get("DESCRIPTION", ())]
    old = zip(header.get("MFx", ()), header.get("MTx", ()), strict=True)
    revisions = dict(zip(old, header.get("MOD", ()), strict=True))
    header["MFx"], header["MTx"] = map(list, zip(*places, strict=True))
    header["MOD"] = [revisions.get(place, header["NMOD"]) for place in places]
    header |= {"NWD": 5 + len(text), "NXC": len(places)}
    own_length = 4 + header["NWD"] + len(places)
    header["NCx"] = [own_length, *(len(texts[place].lines) for place in places[1:])]
    # Sequence numbers as the material had them, so that `diff` shows only what has changed.
    numbered = HEADER not in texts or texts[HEADER].was_numbered
    texts[HEADER] = as_text(header)

    def control(text: str, number: int) -> bytes:
        return f"{text:{TEXT_WIDTH}}{number:4} 0  0{'    0' if numbered else ''}\n".encode()

    parts = [control(_LABEL, 1)]
    for _, members in groupby(places, lambda place: place[0]):
        parts += [texts[each].numbered if numbered else texts[each].unnumbered for each in members]
        parts.append(control(EMPTY, header["MAT"]))
    return b"".join([*parts, control(EMPTY, 0), control(EMPTY, -1)])


def rounded(values: Array) -> Array:
    """The numbers as 11 columns hold them: 7 digits, or 6 with a two-digit exponent."""
    exponent = np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    shift = np.where(np.abs(exponent) < 10, 6, 5) - exponent
    # Whole powers of ten are exact, so the result is the float that the digits read back as.
    up, down = 10.0 ** shift.clip(0, 300), 10.0 ** (-shift).clip(0)
    return np.asarray(np.round(values * up / down) * down / up)


def _text(paragraphs: Sequence[str]) -> list[str]:
    """Lines that fill the text field exactly."""
    wrapped = (
        textwrap.wrap(plain(text), TEXT_WIDTH, subsequent_indent="  ") or [""]
        for text in paragraphs
    )
    return [line.ljust(TEXT_WIDTH) for lines in wrapped for line in lines]
