"""The export of a fit of the unresolved range."""

from collections.abc import Iterator, Sequence

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf.covariances import FactorRows, Span
from bmcfit.formats.endf.tape import Material
from bmcfit.models.nuclides import Target
from bmcfit.results.endf import base, description
from bmcfit.results.endf.cross_section_covariance import add_covariance, relative_factors
from bmcfit.results.endf.evaluation import Evaluation
from bmcfit.results.endf.options import EndfOptions
from bmcfit.results.endf.parameter_covariance import add_parameter_covariance
from bmcfit.results.endf.plan import ExportPlan, MeanTape
from bmcfit.results.endf.subject import Subject, check_waves, find_subject
from bmcfit.results.record import Result


class UnresolvedPlan(ExportPlan[Evaluation]):
    range_name = "Unresolved"
    _needs_variance = ("mf33",)

    def __init__(self, result: Result, design: Design, options: EndfOptions) -> None:
        if options.template and options.energy_range:
            raise InputError("a template has its own range: drop --energy-range")
        self._materials: dict[str, Material] = {}
        """As they were before the fit went in."""
        self._notes: dict[str, list[str]] = {}
        super().__init__(result, design, options)

    def mean_tapes(self) -> Iterator[MeanTape]:
        evaluations, factors, kind = self.evaluations, {}, self._options.kind
        if kind == "mf33":
            factors = dict(zip(evaluations, relative_factors([*evaluations.values()]), strict=True))
        for key in self.chosen:
            evaluation = evaluations[key]
            mean = evaluation.mean(evaluation.energies)
            notes = [*self._describe(key, mean)]
            material = evaluation.filled(evaluation.spread.mean, mean)
            written: list[FactorRows] = []
            if kind == "mf33":
                partners = self.partners(key)
                others = [factors[each] for each in partners]
                written = [add_covariance(evaluation, material, factors[key], others), *others]
                intervals = len(factors[key].middles)
                notes.append(f"MF33: covariances across these reactions, on {intervals} intervals.")
                notes += description.of_partners([evaluations[each] for each in partners])
            elif kind == "mf32":
                error = add_parameter_covariance(evaluation, material)
                notes.append(
                    "MF32: covariances of the average parameters. The uncertainties of elastic, "
                    f"capture and fission that follow from them are within a factor {error:.2f} of "
                    "the posterior's."
                )
            else:
                notes.append("No covariances in this range.")
            notes += self.of_correlations(key)
            if evaluation.in_template:
                notes += description.of_gaps(evaluation, material)
            header = [*description.of_fit(self._result, self.range_name), *notes, ""]
            yield MeanTape(key, notes, evaluation.tape(material, header, written))

    def of_draws(self, key: str) -> list[str]:
        evaluation = self.evaluations[key]
        mean = evaluation.mean(evaluation.energies) if evaluation.in_template else None
        return [*self._describe(key, mean)]

    def random_tapes(
        self, key: str, draws: Array, descriptions: Iterator[Sequence[str]], report: list[str]
    ) -> Iterator[bytes]:
        evaluation = self.evaluations[key]
        yield from evaluation.random_tapes(draws, descriptions)
        if evaluation.raised:
            report.append(
                f"Warning: in {evaluation.raised} of the {draws.shape[1]}, the draw made a cross "
                f"section of {key} negative at some energies, and it is zero there instead."
            )

    def _target_of(self, key: str) -> Target:
        return self._design.model.model.nucleus(key).target

    def _evaluation(self, key: str, is_needed: bool) -> Evaluation:
        subject = find_subject(self._design, key, self.names[key])
        if template := self._template(key):
            material, span = base.from_template(subject, template)
        else:
            wanted = self._span(subject, is_needed)
            material, span = base.blank(subject, wanted, self._numbers.get(key))
        notes = check_waves(subject, self._design, span)
        if self._options.template and not template:
            notes.append(f"No template is for {key}, so its tape stands alone.")
        self._materials[key], self._notes[key] = material, notes
        return Evaluation(self.joint, self._design, subject, material, span)

    def _span(self, subject: Subject, is_needed: bool) -> Span | None:
        """Of a range that is for several nuclides, each takes the part that it can."""
        if not self._options.energy_range:
            return None
        span = Span(*self._options.energy_range)
        if is_needed or not span.low < span.high:
            return span
        low, high = subject.exportable
        if high <= span.low or span.high <= low:
            raise InputError(f"its {base.in_kev(subject.exportable)} lie outside --energy-range")
        return Span(max(span.low, low), min(span.high, high))

    def _describe(self, key: str, mean: Array | None) -> Iterator[str]:
        evaluation = self.evaluations[key]
        yield from description.of_contents(evaluation)
        yield from description.of_defect(evaluation, self._result)
        yield from self._notes[key]
        if evaluation.in_template and mean is not None:
            old = base.old_cross_sections(self._materials[key], evaluation.span)
            yield from description.of_steps(evaluation, mean, *old)
