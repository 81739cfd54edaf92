"""The name and the unit in a column's heading."""

import re

from bmcfit.formats.units import dimension

_LONGEST_UNIT = len("_dimensionless")
_DIVISORS = {
    "lethargy": {"u", "du", "ln", "dln", "lne", "dlne", "log", "dlog", "loge", "dloge"},
    "energy": {"energy", "de", "ev", "kev", "mev", "gev"},
    "bin": {"bin", "group"},
}
"""The words after a `per` or a `/` that say what a spectrum's values are."""


def split_heading(heading: str) -> tuple[str, str]:
    """`Energy [MeV]`, `energy_MeV` and `Energy/MeV` all give ("energy", "MeV")."""
    heading = heading.strip()
    if not heading.isascii():
        from unicodedata import normalize

        heading = normalize("NFKC", heading)
    opening = max(heading.rfind("("), heading.rfind("["))
    if opening >= 0 and heading.endswith((")", "]")):
        unit = "".join(heading[opening + 1 : -1].split())
        # Brackets also hold what is no unit: `error (stat)`, `sigma(n,g)`.
        if dimension(unit) is not None or not any(map(_is_remark, re.split(r"\W+", unit))):
            return column_key(heading[:opening]), unit
    for cut in range(max(len(heading) - _LONGEST_UNIT, 1), len(heading)):
        name, unit = heading[:cut], heading[cut:]
        if (name[-1] in "_ /," or unit == "%") and dimension(unit) is not None and unit != "1":
            return column_key(name).removesuffix("_in"), unit
    return column_key(heading), ""


def name_and_unit(heading: str) -> tuple[str, str]:
    """The same for a time or a length, whose unit is its last word unless it is in brackets."""
    name, unit = split_heading(heading)
    return (name, unit) if unit or "_" not in name else name.rpartition("_")[::2]


def column_key(name: str) -> str:
    """A name without its letter case and punctuation: `ERR-S` and `Err S` give `err_s`."""
    name = name.strip().casefold()
    sign = {"+": "plus ", "-": "minus "}.get(name[:1], "") if name[1:2].isalpha() else ""
    return "_".join("".join(each if each.isalnum() else " " for each in sign + name).split())


def spellings(heading: str) -> set[str]:
    """The keys of the column that a deck may mean by a heading, with its unit or without."""
    return {column_key(heading), split_heading(heading)[0]}


def stated_per(heading: str) -> list[str]:
    """Which of lethargy, energy and bin a spectrum's heading says that its values are per."""
    # E φ(E) is the spectrum per lethargy.
    if re.search(r"leth|^e[ _*·×x]*(?:d?(?:phi|φ|flux|f\(|n\()|dn)", heading, re.IGNORECASE):
        return ["lethargy"]
    heading = re.sub(r"(?i)_(?=d(?:u|e|lne)$)", "/", heading)  # dphi_du
    heading = re.sub(r"(?i)([kmg]?ev)[\^({]*[-−⁻][1¹]", r"/\1", heading)  # MeV^-1
    divisors = " ".join(re.split(r"/|Per|(?i:(?<![a-z])per)", heading)[1:])
    words = set(re.findall("[a-z]+", divisors.lower()))
    return [per for per, known in _DIVISORS.items() if words & known]


def _is_remark(word: str) -> bool:
    return word.lower().startswith(("stat", "sys", "tot")) or word == "n"
