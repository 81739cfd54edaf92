"""EXFOR's REACTION codes, in bmcfit's words."""

import re
from typing import NamedTuple

_PROCESSES = {"TOT": "total", "EL": "elastic", "G": "capture", "F": "fission", "INL": "inelastic"}
_PROCESSES |= {"ABS": "absorption", "SCT": "scattering", "NON": "nonelastic"}
_SPECTRA = {"MXW": "maxwellian"} | dict.fromkeys(("SPA", "FIS", "FST", "EPI"), "spectrum")
_OF_SAMPLES = {
    ("TOT", "TRN"): "transmission",
    ("G", "SIF"): "self_indication",
    ("F", "SIF"): "self_indication",
    ("G", "RYL"): "capture_yield",
    ("F", "RYL"): "fission_yield",
}
"""By process and parameter. SIF is the indicator's count with the filter over that without it,
and RYL the reactions for each incident neutron."""
SAMPLE_KINDS = frozenset(_OF_SAMPLES.values())
"""The kinds that depend on a sample's thickness."""
_IN_WORDS = {
    "transmission": "transmission",
    "self_indication": "self-indication",
    "capture_yield": "yield",
    "fission_yield": "yield",
    "maxwellian": "Maxwellian average",
    "spectrum": "spectrum average",
}
_CODE = re.compile(r"\d+-([A-Z]+)-(\d+)(-[GM]\d?)?\(N,([^()]+)\)([^()]*)")
_RATIO = re.compile(r"\(([^()]*\([^()]*\)[^()]*)\)/\(([^()]*\([^()]*\)[^()]*)\)")


class Term(NamedTuple):
    """One reaction of one target."""

    target: str
    """U-238, Am-242m, or U-0 for the natural element."""
    reaction: str
    """total, elastic, capture, fission, inelastic, absorption, scattering or nonelastic."""
    by_level: bool

    @property
    def natural_element(self) -> str | None:
        """The target's symbol, if it is the natural element."""
        return self.target.removesuffix("-0") if self.target.endswith("-0") else None


class MeasuredQuantity(NamedTuple):
    """What was measured."""

    kind: str
    """cross_section, maxwellian, spectrum, ratio, or one of SAMPLE_KINDS."""
    terms: tuple[Term, ...]
    """One, or a numerator and a denominator: of a ratio, or of two averages over one spectrum."""
    evaluated: bool
    """Evaluated, recommended or calculated, and so no measurement."""
    spectrum: str = ""
    """The code of the spectrum of an average, such as MXW."""
    raw: bool = False
    """Whether a sample's data may lack some correction, such as that for the background."""
    derived: bool = False
    """Whether it was worked out from other measured quantities, such as resonance parameters."""

    def __str__(self) -> str:
        terms = " over ".join(
            f"{target} {reaction} by level" if by_level else f"{target} {reaction}"
            for target, reaction, by_level in self.terms
        )
        plural, raw = "s" if len(self.terms) > 1 else "", "raw " if self.raw else ""
        return f"{terms}, {raw}{_IN_WORDS[self.kind]}{plural}" if self.kind in _IN_WORDS else terms


def read_target(code: str) -> str:
    """That of the code's first reaction, as in `Term`. Empty unless neutrons are incident."""
    match = _CODE.match(code.lstrip("("))
    if match is None:
        return ""
    symbol, mass, state = match.groups("")[:3]
    return f"{symbol.capitalize()}-{mass}{state[1:].lower().replace('g', '')}"


def read_quantity(code: str) -> MeasuredQuantity | None:
    """None for whatever bmcfit cannot calculate, such as angular or relative data."""
    ratio = _RATIO.fullmatch(code)
    if ratio is None:
        return _single(code)
    above, below = _single(ratio[1]), _single(ratio[2])
    return None if above is None or below is None else _ratio(above, below)


def _ratio(above: MeasuredQuantity, below: MeasuredQuantity) -> MeasuredQuantity | None:
    terms = above.terms + below.terms
    if (
        len(terms) > 2
        or above.spectrum != below.spectrum
        or {above.kind, below.kind} & SAMPLE_KINDS
    ):
        return None
    kind = above.kind if above.spectrum else "ratio"
    evaluated, derived = above.evaluated or below.evaluated, above.derived or below.derived
    return MeasuredQuantity(kind, terms, evaluated, above.spectrum, derived=derived)


def _single(code: str) -> MeasuredQuantity | None:
    match = _CODE.fullmatch(code)
    if match is None or match[4] not in _PROCESSES:
        return None
    process, rest = match[4], match[5]
    # The subfields SF4 to SF9, of which the last ones may be left off.
    product, branch, parameter, particle, modifiers, origin = [*rest.split(","), *[""] * 5][:6]
    # A product in one state, or one fission fragment, is a part of the reaction only.
    has_one_product = process not in ("F", "ABS", "NON")
    partial = product and not (has_one_product and re.fullmatch(r"\d+-[A-Z]+-\d+", product))
    by_level = (process, branch) == ("INL", "PAR")
    if partial or particle or (branch and not by_level):
        return None
    weights = set(modifiers.split("/")) - {"", "AV"}
    target = read_target(code)
    terms: tuple[Term, ...] = (Term(target, _PROCESSES[process], by_level),)
    evaluated = not {"EVAL", "RECOM", "CALC"}.isdisjoint(origin.split("/"))
    # TMP, in either place, says that the sample was not at room temperature.
    if kind := _OF_SAMPLES.get((process, parameter.removesuffix("/TMP"))):
        found = MeasuredQuantity(kind, terms, evaluated, raw="RAW" in weights)
        return found if weights <= {"SPA", "TMP", "RAW"} else None
    if (process, parameter) == ("ABS", "ALF"):
        terms = Term(target, "capture", False), Term(target, "fission", False)
    elif parameter != "SIG":
        return None
    if not weights:
        kind = "ratio" if len(terms) > 1 else "cross_section"
        return MeasuredQuantity(kind, terms, evaluated, derived="DERIV" in origin.split("/"))
    spectrum = "/".join(weights)
    kind = _SPECTRA.get(spectrum)
    return MeasuredQuantity(kind, terms, evaluated, spectrum) if kind else None
