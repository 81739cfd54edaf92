"""EXFOR's REACTION codes, in bmcfit's words."""

import re
from typing import NamedTuple

_PROCESSES = {"TOT": "total", "EL": "elastic", "G": "capture", "F": "fission", "INL": "inelastic"}
_SPECTRA = {"MXW": "maxwellian", "SPA": "spectrum", "FIS": "spectrum"}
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
    """total, elastic, capture, fission or inelastic."""
    by_level: bool


class MeasuredQuantity(NamedTuple):
    """What was measured."""

    kind: str
    """cross_section, maxwellian, spectrum, ratio, or one of SAMPLE_KINDS."""
    terms: tuple[Term, ...]
    """One, or a numerator and a denominator."""
    evaluated: bool
    """Evaluated, recommended or calculated, and so no measurement."""

    def __str__(self) -> str:
        terms = " over ".join(
            f"{target} {reaction} by level" if by_level else f"{target} {reaction}"
            for target, reaction, by_level in self.terms
        )
        return f"{terms}, {_IN_WORDS[self.kind]}" if self.kind in _IN_WORDS else terms


def read_quantity(code: str) -> MeasuredQuantity | None:
    """None for whatever bmcfit cannot calculate, such as angular, relative or raw data."""
    ratio = _RATIO.fullmatch(code)
    if ratio is None:
        return _single(code)
    above, below = _single(ratio[1]), _single(ratio[2])
    if above is None or below is None or not above.kind == below.kind == "cross_section":
        return None
    return MeasuredQuantity("ratio", above.terms + below.terms, above.evaluated or below.evaluated)


def _single(code: str) -> MeasuredQuantity | None:
    match = _CODE.fullmatch(code)
    if match is None or match[4] not in _PROCESSES:
        return None
    symbol, mass, state, process, rest = match.groups("")
    # The subfields SF4 to SF9, of which the last ones may be left off.
    product, branch, parameter, particle, modifiers, origin = [*rest.split(","), *[""] * 5][:6]
    # A product in one state, or one fission fragment, is a part of the reaction only.
    partial = product and (process == "F" or not re.fullmatch(r"\d+-[A-Z]+-\d+", product))
    by_level = (process, branch) == ("INL", "PAR")
    weights = set(modifiers.split("/")) - {"", "AV"}
    if partial or particle or (branch and not by_level):
        return None
    # TMP, in either place, says that the sample was not at room temperature.
    kind = _OF_SAMPLES.get((process, parameter.removesuffix("/TMP")))
    if kind:
        kind = kind if weights <= {"SPA", "TMP"} else None
    elif parameter == "SIG" and len(weights) <= 1:
        kind = _SPECTRA.get(weights.pop()) if weights else "cross_section"
    target = f"{symbol.capitalize()}-{mass}{state[1:].lower().replace('g', '')}"
    term = Term(target, _PROCESSES[process], by_level)
    evaluated = not {"EVAL", "RECOM", "CALC"}.isdisjoint(origin.split("/"))
    return MeasuredQuantity(kind, (term,), evaluated) if kind else None
