"""Putting a first deck together, with the deck's own reader as the judge of each addition."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from bmcfit.deck import document
from bmcfit.deck.node import Origin
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.workflow.starter import measurements
from bmcfit.workflow.starter.layout import TERMS, Starter
from bmcfit.workflow.starter.measurements import Candidate
from bmcfit.workflow.study import read_study

_INVALID = "the deck would not be valid: "


def draft(
    starter: Starter,
    files: Sequence[Sequence[Candidate]],
    contents: Mapping[str, bytes],
    subentries: Sequence[str],
    uncertainties: Mapping[str, Sequence[str]],
) -> tuple[str, list[str]]:
    """A valid deck, and what to tell its user. `contents` has the files by the deck's names."""
    chosen, notes = measurements.choose(files, subentries, starter)
    keys = measurements.assign(chosen, uncertainties)
    measurements.refuse_unclear(chosen, keys, starter)
    sections = [
        list(measurements.lines(each, own, starter)) for each, own in zip(chosen, keys, strict=True)
    ]
    guesses = [list(measurements.guesses(each, starter)) for each in chosen]
    for lines, guessed in zip(sections, guesses, strict=True):
        lines += [measurements.assumed(line, what) for line, what, _ in guessed]
    design = _read_with_terms(starter, sections, contents)
    for each, own, lines, guessed in zip(chosen, keys, sections, guesses, strict=True):
        notes.append(f"Added {measurements.summary(each, starter)}")
        notes += _add_systematic(each, own, lines, starter, contents)
        notes += [f"  {line} (a guess, {why})" for line, _, why in guessed]
    notes += [f"Warning: the deck has no {key}, as {why}" for key, why in starter.left_out.items()]
    notes.append(starter.target.comparison(design.model))
    return starter.deck(sections), notes + [
        f"Warning: {guess}" for guess in starter.target.guesses()
    ]


def _add_systematic(
    candidate: Candidate,
    keys: Mapping[str, str],
    lines: list[str],
    starter: Starter,
    contents: Mapping[str, bytes],
) -> list[str]:
    """Extend `lines` by the first assumption that counts nothing twice, and say which."""
    options = f"--normalization {candidate.label}=PERCENT"
    notes = []
    for assumption in measurements.systematics(candidate, keys, starter):
        line = measurements.assumed(assumption.line, assumption.reason)
        try:
            _read(starter, [[*lines, line]], contents)
        except InputError as error:
            notes = [f"Warning: {candidate.label} has no correlated uncertainty, as {error.cause}"]
            continue
        lines.append(line)
        advice = "" if assumption.from_file else f"; give your own with {options}"
        return [f"  {assumption.line} ({assumption.reason}{advice})"]
    return notes


def _read_with_terms(
    starter: Starter, sections: Sequence[Sequence[str]], contents: Mapping[str, bytes]
) -> Design:
    """With all the TERMS, or else with each one that leaves the deck valid."""
    with suppress(InputError):
        return _read_with_enough_waves(starter, sections, contents)
    starter.left_out = dict.fromkeys(TERMS, "")
    design = _read_with_enough_waves(starter, sections, contents)
    for key in TERMS:
        del starter.left_out[key]
        try:
            design = _read_with_enough_waves(starter, sections, contents)
        except InputError as error:
            starter.left_out[key] = " ".join(error.cause.removeprefix(_INVALID).split())
    return design


def _read_with_enough_waves(
    starter: Starter, sections: Sequence[Sequence[str]], contents: Mapping[str, bytes]
) -> Design:
    """A wave that is nothing to the total may be too much of a weak reaction to leave out."""
    nucleus = starter.target.nucleus
    while True:
        try:
            return _read(starter, sections, contents)
        except InputError:
            if not starter.target.add_wave():
                starter.target.nucleus = nucleus
                raise


def _read(
    starter: Starter, sections: Iterable[Sequence[str]], contents: Mapping[str, bytes]
) -> Design:
    try:
        return read_study(
            document.parse(starter.deck(sections), "", Origin(stored=contents))
        ).design
    except InputError as error:
        # Lines of a deck that was never written would help nobody.
        raise InputError(_INVALID + error.cause) from None
