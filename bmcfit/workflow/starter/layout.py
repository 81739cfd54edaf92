"""The text of a first deck, from its nuclides and its experiments."""

import re
from collections.abc import Iterable, Iterator, Mapping

from bmcfit.formats.endf.covariances import Span
from bmcfit.workflow.starter.evaluation import StartingNuclide
from bmcfit.workflow.starter.measurements import ExperimentLines
from bmcfit.workflow.starter.selection import needs
from bmcfit.workflow.starter.text import MARK, as_energy, commented, indented, paragraphs, remark

TERMS = {
    "resonance_scatter": ("true", "a bin holds too few resonances to be smooth"),
    "defect": ("auto", "the model is approximate: learn by how much"),
    "unrecognized": ("auto", "learn the errors that the authors did not state"),
}
"""The keys for what a deck does not state, each with its value and its reason."""


class DeckLayout:
    """A deck in the making. The first of `nuclides` is its target."""

    def __init__(
        self,
        nuclides: Mapping[str, StartingNuclide],
        sections: Iterable[ExperimentLines],
        left_out: Mapping[str, str],
    ) -> None:
        self._nuclides, self.sections = nuclides, list(sections)
        self.target = next(iter(nuclides.values()))
        self.left_out = dict(left_out)
        """Why each of the other data sets is not in the deck, by its label."""
        self.refuted: list[tuple[ExperimentLines, str]] = []
        """Experiments that stand as comments, and why."""
        self.without: dict[str, str] = {}
        """Those of the TERMS that the deck cannot have, and why."""
        self.unused: set[str] = set()
        """Quantities that nothing needs, such as the widths of a nuclide that has only totals."""

    @property
    def nuclides(self) -> dict[str, StartingNuclide]:
        """The target, and those that an experiment needs."""
        needed = {name for each in self.sections for name in needs(each.candidate)}
        return {n: each for n, each in self._nuclides.items() if n in needed or each is self.target}

    def text(self) -> str:
        parts = (
            preamble(self.target.nucleus.name, self.target.span),
            self._model(),
            self._parameters(),
            self._solver(),
            self._predictions(),
            self._experiments(),
            left_out_lines(self.left_out),
        )
        return paragraphs(parts)

    def _prefix(self, name: str) -> str:
        return f"{name}." if len(self.nuclides) > 1 else ""

    def _term(self, key: str, indent: str = "") -> str:
        if key in self.without:
            return f"{indent}# No {key}, as {self.without[key]}"
        value, reason = TERMS[key]
        return commented(f"{indent}{key}: {value}", reason)

    def _model(self) -> Iterator[str]:
        yield from ("model:", "  type: urr")
        yield from (self._term(key, "  ") for key in ("resonance_scatter", "defect"))
        if len(self.nuclides) == 1:
            yield from indented(self.target.model_lines(""))
            return
        yield commented("  nuclides:", "the first is the target, and its data need the others")
        for name, nuclide in self.nuclides.items():
            yield f"    {name}:"
            yield from indented(nuclide.model_lines(self._prefix(name)), 6)

    def _parameters(self) -> Iterator[str]:
        yield "parameters:"
        for name, nuclide in self.nuclides.items():
            yield from indented(self._used(nuclide.parameter_lines(self._prefix(name))))
        entries = (each.correlation_lines(self._prefix(n)) for n, each in self.nuclides.items())
        if correlations := [line for lines in entries for line in self._used(lines)]:
            yield from ("correlations:", *indented(correlations))

    def _used(self, lines: Iterable[str]) -> Iterator[str]:
        """Those that name no unused quantity."""
        return (
            x for x in lines if self.unused.isdisjoint(re.split(r"[\s\[\],:]+", x.split("#")[0]))
        )

    def _solver(self) -> Iterator[str]:
        yield "solver:"
        yield commented("  method: bmc", "exact; `--method gls` is a quick look")
        if len({each.candidate.entry for each in self.sections}) > 1:
            why = "so that each set weighs by its whole uncertainty, and not by its statistics"
            yield commented("  nuisance: fit", why)
        else:
            why = "with no second measurement, nothing should revise the systematics"
            yield commented("  nuisance: marginalize", why)

    def _predictions(self) -> Iterator[str]:
        energies = round_energies(self.target.span)
        prefix = self._prefix(self.target.nucleus.name)
        names = [r for r in ("total", "capture", "fission") if r in self.target.reactions]
        yield "predict:"
        yield f"  energies: [{', '.join(map(as_energy, energies))}]"
        yield f"  reactions: [{', '.join(prefix + name for name in names)}]"

    def _experiments(self) -> Iterator[str]:
        has_nuclides = len(self.nuclides) > 1
        yield self._term("unrecognized")
        yield "experiments:" if self.sections else "experiments: {}"
        for section in self.sections:
            yield from indented(section.lines(has_nuclides))
        for section, why in self.refuted:
            yield from indented(remark(f"Set aside, as it {why}:"))
            yield from indented(f"# {line}" for line in section.lines(has_nuclides))


def preamble(nuclide: str, span: Span) -> Iterator[str]:
    yield f"# Written by `bmcfit init`. {MARK} marks what no source gives: check it."
    yield f"title: {nuclide} from {as_energy(span.low)} to {as_energy(span.high)}"


def round_energies(span: Span) -> list[float]:
    """Its ends, and those between them that begin with 1, 2 or 5."""
    rounds = (float(f"{digit}e{power}") for power in range(-5, 8) for digit in (1, 2, 5))
    return [span.low, *(energy for energy in rounds if span.low < energy < span.high), span.high]


def left_out_lines(reasons: Mapping[str, str]) -> Iterator[str]:
    if reasons:
        yield "# Left out:"
    for label, reason in reasons.items():
        yield from remark(f"{label} {reason}")
