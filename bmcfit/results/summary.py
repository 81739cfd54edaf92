"""A result in words and tables."""

import numpy as np

from bmcfit.arrays import largest, relative, standard_deviations
from bmcfit.results import text
from bmcfit.results.levels import LEVEL_TABLE_NOTE, level_table, levels_of, other_rows
from bmcfit.results.record import Result

METHODS = {
    "gls": "Generalised least squares (GLS)",
    "mc_margi": "Monte Carlo marginalisation (MC_Margi)",
    "bmc": "Bayesian Monte Carlo (BMC)",
}
TREATMENTS = {
    "marginalize": "The nuisance parameters were marginalised: their uncertainty is carried into "
    "the parameters as a systematic part, and the data do not update them.",
    "fit": "The nuisance parameters were fitted with the parameters: the data update both.",
    "fix": "The nuisance parameters were fixed at their prior means: the uncertainties leave "
    "theirs out, and are statistical only.",
}
MAX_ROWS = 24
"""Longer lists of nuisance parameters, predictions and correlations are left to the file."""
MAX_MATRIX = 12
_UNCONSTRAINED = 0.99
"""A defect that keeps this much of its size at every energy has only its prior."""
_Table = tuple[list[str], list[list[str]]]


def summarise(result: Result) -> str:
    """The summary that `run` and `show` print."""
    sections = (
        _heading(result),
        _parameters(result),
        _correlations(result),
        _beside_fit(result),
        _nuisance(result),
        _misfit(result),
        *(text.table(*table) for table in unstated_tables(result)),
        _predictions(result),
        _notes(result),
    )
    return text.page(sections)


def _heading(result: Result) -> list[str]:
    method = METHODS.get(result.method, result.method)
    if sampler := result.diagnostics.get("sampler"):
        method += f", sampler {sampler}"
    if result.diagnostics.get("marginalization") == "habert":
        method += ", marginalization habert"
    if result.method != "gls":
        method += f", seed {result.seed}"
    points = text.counted(result.misfit.points, "point")
    sentences = [
        result.title,
        f"{method}: {points} in {text.counted(len(result.experiments), 'experiment')}.",
        TREATMENTS.get(result.treatment, "") if result.nuisance.names else "",
    ]
    if not result.converged:
        sentences.append("NOT CONVERGED: do not use these numbers.")
        sentences += [f"Fault: {fault}" for fault in result.faults]
    return text.paragraphs(sentences)


def _parameters(result: Result) -> list[str]:
    prior, posterior = result.prior, result.posterior
    split = {name: standard_deviations(part) for name, part in posterior.parts.items()}
    sampled = posterior.mean_error.any() or posterior.std_error.any()
    labels, rows = text.with_units(result.parameters.names, result.parameters.units), []
    for i in other_rows(result):
        mean, std = posterior.mean[i], posterior.std[i]
        show = text.formatter(mean, std)
        row = [labels[i], show(prior.mean[i]), show(prior.std[i]), show(mean), show(std)]
        row.append(text.percent(std, mean))
        row += [show(part[i]) for part in split.values()]
        rows.append(row)
    lines = text.table(["parameter", "prior", "std", "posterior", "std", "", *split], rows)
    if levels_of(result):
        by_level = text.table(*level_table(result)) + text.paragraphs([LEVEL_TABLE_NOTE])
        lines = [*by_level, "", *lines] if rows else by_level
    if sampled:
        on_mean = relative(posterior.mean_error, posterior.std).max()
        on_std = relative(posterior.std_error, posterior.std).max()
        lines.append(
            f"Monte Carlo errors are at most {on_mean:.2g} std on a mean, and "
            f"{100 * on_std:.2g}% on a std."
        )
    return lines


def _correlations(result: Result) -> list[str]:
    names, matrix = result.parameters.names, result.posterior.correlation
    if len(names) < 2:
        return []
    if len(names) <= MAX_MATRIX:
        rows = [
            [name, *(f"{matrix[i, j]:z.3f}" if j <= i else "" for j in range(len(names)))]
            for i, name in enumerate(names)
        ]
        return text.table(["correlation", *names], rows)
    first, second = np.triu_indices(len(names), 1)
    strongest = np.argsort(-abs(matrix[first, second]), kind="stable")[:MAX_ROWS]
    pairs = zip(first[strongest], second[strongest], strict=True)
    rows = [[f"{names[i]}, {names[j]}", f"{matrix[i, j]:z.3f}"] for i, j in pairs]
    return text.table(["strongest correlations", ""], rows)


def _beside_fit(result: Result) -> list[str]:
    if not result.marginalised:
        return []
    own, fit = result.posterior, result.gls_fit
    labels, rows = text.with_units(result.parameters.names, result.parameters.units), []
    most = MAX_ROWS if result.has_levels else len(labels)
    for i in largest(abs(relative(own.mean - fit.mean, own.std)), most):
        show = text.formatter(own.mean[i], own.std[i])
        rows.append([labels[i], *map(show, (own.mean[i], own.std[i], fit.mean[i], fit.std[i]))])
    heading = "Beside GLS with the nuisance parameters fitted too (nuisance: fit):"
    table = text.table(["parameter", "marginalize", "std", "fit", "std"], rows)
    return [heading, *table, *text.more(len(labels), most, ", whose means differ less.")]


def _nuisance(result: Result) -> list[str]:
    nuisance = result.nuisance
    if not nuisance.names:
        return []
    columns = [nuisance.prior_mean, nuisance.prior_std]
    header = ["nuisance parameter", "prior", "std"]
    if result.treatment == "fit":
        columns += [nuisance.mean, nuisance.std]
        header += ["posterior", "std"]
    rows = []
    for i, label in enumerate(text.with_units(nuisance.names, nuisance.units)[:MAX_ROWS]):
        show = text.formatter(columns[-2][i], columns[-1][i])
        rows.append([label, *(show(column[i]) for column in columns)])
    if result.budget and result.treatment != "fix":
        header.append("largest share of a variance")
        shares = result.budget.nuisance[: len(result.parameters.names)]
        for row, share in zip(rows, shares.T, strict=False):
            row.append(f"{share.max():z.0%} of {result.parameters.names[share.argmax()]}")
    return text.table(header, rows) + text.more(len(nuisance.names), MAX_ROWS, " in the file.")


def _misfit(result: Result) -> list[str]:
    if not result.experiments:
        return []
    misfit, validation = result.misfit, result.validation
    header = ["experiment", "observable", "points", "chi-square", "at the best fit"]
    rows = [
        [name, each.observable, f"{len(each.measured):,}", f"{each.chi2:z.1f}", f"{best:z.1f}"]
        for (name, each), best in zip(result.experiments.items(), misfit.by_experiment, strict=True)
    ]
    rows.append(["(priors)", "", "", "", f"{misfit.by_prior.sum():.1f}"])
    if validation is not None:
        header += ["offset from the rest", "std"]
        offsets = map(text.offset, validation.offset, validation.offset_std)
        for row, cells in zip(rows, [*offsets, ("", "")], strict=True):
            row += cells
    sentences = [
        f"At the best fit, with nothing marginalised, chi-square is {misfit.chi2:.1f} for "
        f"{text.counted(misfit.points, 'point')} (p = {misfit.p_value:.2g})."
    ]
    if "log_evidence" in result.diagnostics:
        value, error = (result.diagnostics[key] for key in ("log_evidence", "log_evidence_error"))
        uncertainty = f" +- {error:.2f}" if error else ""
        sentences.append(
            "The log evidence is not known, since too many points share their resonance scatter."
            if np.isnan(float(value))
            else f"The log evidence is {value:.2f}{uncertainty}."
        )
    for name, each in result.experiments.items():
        if each.excluded is not None:
            sentences.append(f"Excluded from {name}: {text.counted(len(each.excluded), 'point')}.")
    return text.table(header, rows, left=2) + text.paragraphs(sentences)


def unstated_tables(result: Result) -> list[_Table]:
    """The header and rows of each table of what the deck did not state."""
    return [table for table in (_unrecognized(result), _defect(result)) if table]


def _unrecognized(result: Result) -> _Table | None:
    """The sizes of what each experiment did not state, and of the resonance scatter."""
    columns: dict[str, list[str]] = {}
    if errors := result.unrecognized:
        for kind in ("normalization", "shape", "scatter"):
            columns[kind] = [f"{size:.2%}" if size else "" for size in getattr(errors, kind)]
        offsets = list(map(text.offset, errors.offset, errors.offset_std))
        columns["fitted offset"], columns["std"] = map(list, zip(*offsets, strict=True))
    if any(each.scatter is not None for each in result.experiments.values()):
        columns["resonance scatter"] = [
            f"{each.relative_scatter:.2%}" for each in result.experiments.values()
        ]
    if not columns:
        return None
    rows = zip(result.experiments, *columns.values(), strict=True)
    return ["unrecognized" if errors else "experiment", *columns], [*map(list, rows)]


def _defect(result: Result) -> _Table | None:
    if (defect := result.defect) is None:
        return None
    rows = []
    for index, reaction in enumerate(defect.reactions):
        curve, std, size = defect.curve[index], defect.curve_std[index], defect.size[index]
        largest = np.abs(curve).argmax()
        remark = "no data constrain it" if std.min() > _UNCONSTRAINED * size else ""
        where = text.energy(float(f"{defect.energy[largest]:.2g}"))
        cells = ("", "", "") if remark else (*text.offset(curve[largest], std[largest]), where)
        rows.append([reaction, f"{size:.2%}", *cells, remark])
    return ["defect of the model", "size", "largest", "std", "at", ""], rows


def _predictions(result: Result) -> list[str]:
    labels, records = text.predicted(result)
    if not labels:
        return []
    means, stds = np.hstack([(each.mean, each.std) for each in records])
    # The integral quantities come last, and are never cut.
    count = len(labels) - (len(found.mean) if (found := result.integral_quantities) else 0)
    header, fit, rows = ["cross section (b)", "mean", "std", ""], result.gls_fit_predictions, []
    for index in (*range(min(count, MAX_ROWS)), *range(count, len(labels))):
        mean, std = means[index], stds[index]
        show = text.formatter(mean, std)
        rows.append([labels[index], show(mean), show(std), text.percent(std, mean)])
        rows[-1] += [show(fit.mean[index]), show(fit.std[index])] if fit else []
    header += ["fit", "std"] if fit else []
    lines = text.table(header, rows) + text.more(count, MAX_ROWS, " in the file.")
    return lines + text.paragraphs([" ".join(text.prediction_notes(result))])


def _notes(result: Result) -> list[str]:
    sentences = [f"Warning: {each}" for each in result.other_warnings]
    if result.parameters.defaults:
        sentences.insert(0, f"Defaults used: {'; '.join(result.parameters.defaults)}.")
    return text.paragraphs(sentences)
