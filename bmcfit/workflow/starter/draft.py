"""Making a first deck valid, with the deck's own reader as the judge."""

import re
from collections.abc import Collection
from contextlib import suppress

from bmcfit.deck import document
from bmcfit.deck.node import Origin
from bmcfit.errors import InputError
from bmcfit.workflow.starter.layout import TERMS, DeckLayout
from bmcfit.workflow.starter.measurements import ExperimentLines
from bmcfit.workflow.starter.search import Entries
from bmcfit.workflow.study import Study, read_study

_INVALID = "the deck would not be valid: "


class Draft:
    """A layout, the files that it reads, and the subentries that the user `named`."""

    def __init__(self, layout: DeckLayout, entries: Entries, named: Collection[str]) -> None:
        self.layout, self._entries, self._named = layout, entries, named

    def was_found(self, section: ExperimentLines) -> bool:
        """Whether a search took the set, of which the user said nothing."""
        return section.candidate.file not in self._entries.named_files and not self._is_named(
            section
        )

    def _is_named(self, section: ExperimentLines) -> bool:
        return bool(section.keys) or any(map(section.candidate.is_called, self._named))

    def study(self) -> Study:
        """With all the TERMS, or else with each one that leaves the deck valid."""
        without = self.layout.without
        with suppress(InputError):
            return self._mended()
        without |= dict.fromkeys(TERMS, "")
        study = self._mended()
        for key in TERMS:
            del without[key]
            try:
                study = self._mended()
            except InputError as error:
                without[key] = " ".join(error.cause.removeprefix(_INVALID).split())
        return study

    def _mended(self) -> Study:
        """Add the waves that the reader asks for, and leave out what it refuses."""
        while True:
            text = self.layout.text()
            try:
                return read_study(document.parse(text, "", Origin(stored=self._entries.contents)))
            except InputError as error:
                is_mended = self._add_wave(error) or self._drop_unused(error)
                if not (is_mended or self._leave_out(error, text)):
                    # Lines of a deck that was never written would help nobody.
                    raise InputError(_INVALID + error.cause.replace(" :", " ")) from None

    def _add_wave(self, error: InputError) -> bool:
        """A wave that is nothing to the total may be too much of a weak reaction to leave out."""
        nuclides = (each for name, each in self.layout.nuclides.items() if name in error.cause)
        return "raise max_l" in error.cause and any(each.add_wave() for each in nuclides)

    def _drop_unused(self, error: InputError) -> bool:
        found = re.search("nothing in the model or experiments uses '(.+?)'", error.cause)
        if found is None or found[1] in self.layout.unused:
            return False
        self.layout.unused.add(found[1])
        return True

    def _leave_out(self, error: InputError, text: str) -> bool:
        culprit = next((s for s in self.layout.sections if self._is_in(error, s, text)), None)
        if culprit is None or self._is_named(culprit):
            return False
        self.layout.sections.remove(culprit)
        cause = error.cause.removeprefix(f"experiments.{culprit.candidate.name}")
        cause = cause.partition(": ")[2] if cause != error.cause else cause
        # The deck that the message points into is not the one that will be written.
        cause = re.sub(r" \(:\d+:\d+\)", "", cause)
        self.layout.left_out[culprit.candidate.label] = f"is refused by a deck: {cause}"
        return True

    def _is_in(self, error: InputError, section: ExperimentLines, text: str) -> bool:
        """Whether the error is in the experiment's lines of the deck, or in its rows of data."""
        if error.position is None or error.position.line is None:
            return False
        file, line = error.position.file, error.position.line
        candidate = section.candidate
        if file:
            return file == f":{candidate.file}" and line in candidate.points(section.span).lines
        first = text.count("\n", 0, text.index(f"\n  {candidate.name}:\n")) + 2
        return 0 <= line - first < len(list(section.lines(len(self.layout.nuclides) > 1))) - 1
