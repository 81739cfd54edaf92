"""Whether the data refute the deck, and what to tell its author if they do."""

from typing import NamedTuple

import numpy as np

from bmcfit.experiments.design import Design
from bmcfit.experiments.discrepancy.analysis import Analysis
from bmcfit.inference.misfit import IMPROBABLE, REFUTED
from bmcfit.inference.posterior import GoodnessOfFit
from bmcfit.inference.special import TINY, chi2_survival

# Conventions.
_MATERIAL = 1.25  # χ² for each point: with very many points, a trifle is significant
_BLUNDER = 0.225  # a relative error between a fifth, which real sets have, and a quarter
_SIGNIFICANT = 5.0  # statistical standard deviations, under which a large error may be noise
_GROSS_RUN = 10.0  # standard deviations: precise data on one resonance reach 7 by its line shape
_MOST_NAMED = 4
_TOO_MUCH = "which is too much for an unstated error"


class Findings(NamedTuple):
    faults: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def judge(
    design: Design, misfit: GoodnessOfFit, analysis: Analysis | None, accept_misfit: bool
) -> Findings:
    """A fault if the data refute the deck, and a warning if they are merely improbable."""
    if analysis is None:
        return Findings()
    faults, warnings = _of_misfit(design, misfit, analysis, accept_misfit)
    if not design.model.model.has_levels:
        return Findings(faults, warnings)
    from bmcfit.experiments.discrepancy.runs import find_runs

    # Thousands of points that fit would hide a few that do not, or a prior that the data refute.
    largest, runs = find_runs(design.experiments, analysis.fit)
    refuted = (*(runs if largest > _GROSS_RUN else ()), *_far_priors(design, misfit))
    warnings += () if largest > _GROSS_RUN else runs
    return (
        Findings(faults, warnings + refuted)
        if accept_misfit
        else Findings(faults + refuted, warnings)
    )


def _far_priors(design: Design, misfit: GoodnessOfFit) -> tuple[str, ...]:
    far = [row for row in np.argsort(-misfit.by_prior) if misfit.by_prior[row] > _SIGNIFICANT**2]
    named = (
        f"{design.names[row]} ({misfit.by_prior[row] ** 0.5:.1f})" for row in far[:_MOST_NAMED]
    )
    finding = (
        f"the fit lies over {_SIGNIFICANT:g} standard deviations from the prior of "
        f"{', '.join(named)}: move or widen it, or look for {_usual_blunders(design)}"
    )
    return (finding,) if far else ()


def _of_misfit(
    design: Design, misfit: GoodnessOfFit, analysis: Analysis, accept_misfit: bool
) -> Findings:
    findings = [*_named(_disagreeing(design, analysis)), *_of_trends(analysis)]
    is_refuted = bool(findings) or _is_too_large(
        misfit.chi2, misfit.points, misfit.p_value, REFUTED
    )
    if misfit.p_value < IMPROBABLE:
        findings.insert(0, _of_whole(design, misfit))
    gross = [f"experiment {name} {text}" for name, text in _blunders(design, analysis).items()]
    blunders = (f"{', '.join(gross[:_MOST_NAMED])}, {_TOO_MUCH}",) if gross else ()
    finding = f"the data disagree with the model, the priors or each other: {'; '.join(findings)}"
    if accept_misfit or not (is_refuted or blunders):
        return Findings(warnings=(*blunders, finding) if findings else blunders)
    if blunders:
        advice = f"Look for a blunder, such as {_usual_blunders(design)}"
        return Findings((f"{'; '.join(blunders)}. {advice}",), (finding,) if findings else ())
    return Findings((f"{finding}. {_advice(design)}",))


def suspects(design: Design, analysis: Analysis) -> dict[str, str]:
    """What is wrong with each blunder, or with none, with the one set that disagrees most."""
    blunders = _blunders(design, analysis)
    worst = dict(list(_disagreeing(design, analysis).items())[:1])
    return {name: f"{text}, {_TOO_MUCH}" for name, text in blunders.items()} or worst


def _is_too_large(chi2: float, points: int, p_value: float, level: float) -> bool:
    return p_value < level and chi2 > _MATERIAL * points


def _p(p_value: float) -> str:
    return f"p = {p_value:.1g}" if p_value > 1e-99 else "p < 1e-99"


def _of_whole(design: Design, misfit: GoodnessOfFit) -> str:
    """With the experiments and priors that are improbable by themselves, or the least probable."""
    parts = []
    for each, chi2 in zip(design.experiments, misfit.by_experiment, strict=True):
        points = len(each.measurement.value)
        text = f"experiment {each.name} ({chi2:.1f} for {points} points)"
        parts.append((chi2_survival(chi2, points), text))
    for name, chi2 in zip(design.names, misfit.by_prior, strict=True):
        text = f"the prior of {name} ({chi2**0.5:.1f} standard deviations off)"
        parts.append((chi2_survival(chi2, 1), text))
    parts.sort()
    named = [text for p_value, text in parts[:_MOST_NAMED] if p_value < IMPROBABLE] or [parts[0][1]]
    return (
        f"chi-square is {misfit.chi2:.1f} for {misfit.points} points ({_p(misfit.p_value)}), most "
        f"of all from {', '.join(named)}"
    )


def _disagreeing(design: Design, analysis: Analysis) -> dict[str, str]:
    """Those that disagree with what the rest predict for them, the least probable first."""
    found, level = analysis.agreement, REFUTED / len(design.experiments)
    findings = []
    for index, each in enumerate(design.experiments):
        offset, points = found.offset[index], len(each.measurement.value)
        if found.level_p_value[index] < level:
            text = (
                f"lies {100 * abs(offset):.3g}% "
                f"{'above' if offset > 0 else 'below'} what the rest predict "
                f"({abs(found.level[index]):.1f} standard deviations)"
            )
            findings.append((found.level_p_value[index], -abs(offset), each.name, text))
        elif _is_too_large(found.chi2[index], points, found.p_value[index], level):
            text = (
                f"has a chi-square of {found.chi2[index]:.1f} for {points} "
                f"points about what the rest predict ({_p(found.p_value[index])})"
            )
            findings.append((found.p_value[index], 0.0, each.name, text))
    return {name: text for *_, name, text in sorted(findings)}


def _named(findings: dict[str, str]) -> list[str]:
    texts = [f"experiment {name} {text}" for name, text in findings.items()]
    if len(texts) > _MOST_NAMED:
        return [*texts[:_MOST_NAMED], f"{len(texts) - _MOST_NAMED} more disagree too"]
    return texts


def _of_trends(analysis: Analysis) -> list[str]:
    """The levels are also tested alone, since slopes that agree would dilute their misfit."""
    found = analysis.agreement
    p_value, chi2, dof, what = min(
        (found.levels_p_value, found.levels_chi2, found.levels_dof, "levels"),
        (found.trend_p_value, found.trend_chi2, found.trend_dof, "levels and slopes"),
    )
    finding = f"the experiments' {what} have a chi-square of {chi2:.1f} for {dof} ({_p(p_value)})"
    return [finding] if p_value < REFUTED else []


def _blunders(design: Design, analysis: Analysis) -> dict[str, str]:
    """The experiments that need implausibly much of the terms whose sizes were learned."""
    unstated, fit = analysis.unstated, analysis.fit
    learned, scatter = np.zeros(unstated.unknowns), np.zeros(len(design.experiments))
    for effect, size in zip(unstated.sizes.effects, unstated.sizes.values, strict=True):
        if effect.size is None and effect.columns is not None:
            learned[effect.columns] = fit.mean[effect.columns]
        elif effect.size is None:
            scatter[effect.experiment] = size
    blunders = []
    for index, each in enumerate(design.experiments if unstated.sizes.pools else ()):
        rows, changes = unstated.columns[index]
        weights, scale = 1 / each.measurement.uncertainty, analysis.scales[index]
        shift = float(np.linalg.norm(weights * (changes @ learned[rows])))
        noise = float(np.linalg.norm(weights * unstated.calculated[index])) * scatter[index]
        if shift > max(_BLUNDER * scale, _SIGNIFICANT):
            text = f"is off by {_percent(shift, scale)} of the cross section"
            blunders.append((shift / (scale or TINY), each.name, text))
        elif noise > max(_BLUNDER * scale, len(weights) ** 0.5, _SIGNIFICANT):
            text = f"scatters by {_percent(noise, scale)} of the cross section"
            blunders.append((noise / (scale or TINY), each.name, text))
    return {name: text for _, name, text in sorted(blunders, reverse=True)}


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.3g}%" if part < 9.9 * whole else "over ten times the size"


def _usual_blunders(design: Design) -> str:
    if design.model.model.has_levels:
        return "a missing level or isotope, or a wrong spin, thickness, temperature or resolution"
    return "a wrong unit, a missing level or a thick sample"


def _advice(design: Design) -> str:
    """The lines that this deck could add."""
    others = [each.name for each in design.experiments if not each.has_fixed_covariance]
    is_learned = [each.unrecognized == (None, None, None) for each in design.experiments]
    model, remedies = design.model.model, []
    if sum(is_learned) + len(others) < len(design.experiments):
        exempt = f", with `unrecognized: false` under {', '.join(others)}" if others else ""
        remedies.append(f"add `unrecognized: auto` at the top of the deck{exempt}")
    if model.has_resonances and not (model.has_scatter or others):
        remedies.append("for narrow bins, add `resonance_scatter: true` under model")
    if model.has_levels:
        remedies.insert(
            0,
            "give priors to the resolution, the temperature, a `background` and the levels next to "
            "the data's range",
        )
    elif not (others or (design.defect and design.defect.size is None)):
        remedies.append("if all the sets miss the model alike, add `defect: auto` under model")
    return (
        "The covariance means nothing then. Look first for a blunder, such as "
        f"{_usual_blunders(design)}. If there is none, "
        f"{'; '.join(remedies) or 'give the experiments an extra_uncertainty'}. "
        "`bmcfit validate` shows who disagrees, and `solver.accept_misfit: true` waives this"
    )
