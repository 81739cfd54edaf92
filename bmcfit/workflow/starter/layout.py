"""The text of a first deck, from its nuclide and its experiments."""

from collections.abc import Iterable, Iterator, Sequence

from bmcfit.workflow.starter.evaluation import StartingNuclide
from bmcfit.workflow.starter.text import MARK, commented, in_kev

TERMS = {
    "resonance_scatter": ("true", "a bin holds too few resonances to be smooth"),
    "defect": ("auto", "the model is approximate: learn by how much"),
    "unrecognized": ("auto", "learn the errors that the authors did not state"),
}
"""The keys for what a deck does not state, each with its value and its reason."""


class Starter:
    def __init__(self, target: StartingNuclide, source: str) -> None:
        self.target, self._source, self.span = target, source, target.span
        self.left_out: dict[str, str] = {}
        """Those of the TERMS that the deck cannot have, and why."""

    @property
    def energy_range(self) -> str:
        return f"[{in_kev(self.span.low)}, {in_kev(self.span.high)}]"

    def deck(self, experiments: Iterable[Sequence[str]]) -> str:
        """The whole deck, given the lines of each experiment."""
        lines = [line for experiment in experiments for line in experiment]
        heading = "experiments:" if lines else "experiments: {}"
        measured = [self._term("unrecognized"), heading, *lines]
        model = ["model:", "  type: urr", *(f"  {line}" for line in self.target.model_lines(""))]
        model += [self._term(key, "  ") for key in ("resonance_scatter", "defect")]
        parameters = ["parameters:", *(f"  {line}" for line in self.target.parameter_lines(""))]
        parts = self._preamble(), model, parameters, measured
        return "\n\n".join("\n".join(part) for part in (*parts, self._predictions())) + "\n"

    def _term(self, key: str, indent: str = "") -> str:
        if key in self.left_out:
            return f"{indent}# No {key}, as {self.left_out[key]}"
        value, reason = TERMS[key]
        return commented(f"{indent}{key}: {value}", reason)

    def _preamble(self) -> Iterator[str]:
        low, high = self.span
        yield f"# Written by `bmcfit init` from {self._source}."
        yield f"# {MARK} marks what the tape does not give: check it. The prior widths are wide"
        yield "# defaults, and not the evaluation's covariance, which has seen the older data."
        yield f"title: {self.target.nucleus.name} from {in_kev(low)} to {in_kev(high)}"

    def _predictions(self) -> Iterator[str]:
        low, high = self.span
        rounds = (digit * 10.0**power for power in range(8) for digit in (1, 2, 5))
        energies = [low, *(energy for energy in rounds if low < energy < high), high]
        reactions = [r for r in ("total", "capture", "fission") if r in self.target.reactions]
        yield "predict:"
        yield f"  energies: [{', '.join(map(in_kev, energies))}]"
        yield f"  reactions: [{', '.join(reactions)}]"
