"""Which of a result's nuclides are exported, and into which materials.

A tape holds covariances with the other nuclides as the same options would export those. So one
nuclide's tape is the same whether it is written alone or with all the others.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from bmcfit.arrays import Array
from bmcfit.errors import InputError
from bmcfit.experiments.design import Design
from bmcfit.formats.endf.tape import Material, read_materials
from bmcfit.models.base import Reaction
from bmcfit.models.nuclides import Target, look_up, standard_name
from bmcfit.models.tapes import nuclide_of, only_one
from bmcfit.results.endf.options import EndfOptions
from bmcfit.results.endf.spread import JointSpread
from bmcfit.results.endf.subject import identify
from bmcfit.results.record import Result

_HIGHEST_MAT = 9999


class _Numbered(Protocol):
    mat: int


_Evaluation = TypeVar("_Evaluation", bound=_Numbered)


class MeanTape(NamedTuple):
    key: str
    notes: list[str]
    """What it says of itself."""
    content: bytes


class ExportPlan(Generic[_Evaluation]):
    """Nuclides go by their keys in the deck, and are kept in its order.

    A subclass for each energy range makes the evaluations and their tapes.
    """

    range_name: str
    """As a tape's header begins."""
    _needs_variance: tuple[str, ...]
    """The kinds of covariance that are refused if nothing of a nuclide was free."""

    def __init__(self, result: Result, design: Design, options: EndfOptions) -> None:
        model = design.model.model
        self._result, self._design = result, design
        self._options, self._all = options, options.takes_all(model.nuclides)
        naming = (
            len(model.nuclides) == 1 and not self._all and options.nuclide not in model.nuclides
        )
        given = options.nuclide if naming else None
        targets = {key: self._target_of(key) for key in model.nuclides}
        self.names = {key: identify(target, given) for key, target in targets.items()}
        """In the mass table, where the deck or the mass tells."""
        self._templates = _templates(options.template, targets, self.names)
        wanted = self._wanted()
        self._templates = self._default_templates() | self._templates
        self._numbers = self._material_numbers(wanted)
        self.joint = JointSpread(result, design)
        self._varying = {key: self._varying_of(key) for key in model.nuclides}
        self.evaluations: dict[str, _Evaluation] = {}
        """Of the chosen nuclides, and of those with which their tapes hold covariances."""
        self._left_out: dict[str, InputError] = {}
        self._into_templates: set[str] = set()
        crossed = options.kind == "mf33" and not options.no_cross_material
        for key in model.nuclides:
            if key in wanted or (crossed and key in self._correlated(wanted[0])):
                self._add(key, is_needed=[key] == wanted)
        self.chosen = [key for key in wanted if key in self.evaluations]
        """Those whose tapes are written."""
        self._check()

    def mean_tapes(self) -> Iterator[MeanTape]:
        """Of each chosen nuclide."""
        raise NotImplementedError

    def of_draws(self, key: str) -> list[str]:
        """What all of a nuclide's random files say of themselves."""
        raise NotImplementedError

    def random_tapes(
        self, key: str, draws: Array, descriptions: Iterator[Sequence[str]], report: list[str]
    ) -> Iterator[bytes]:
        """One for each column of the joint `draws`. Warnings about the draws join the `report`."""
        raise NotImplementedError

    def _target_of(self, key: str) -> Target:
        raise NotImplementedError

    def _default_templates(self) -> dict[str, Material]:
        return {}

    def _evaluation(self, key: str, is_needed: bool) -> _Evaluation:
        raise NotImplementedError

    def stem(self, key: str) -> str:
        """Of the nuclide's file names."""
        return self.names[key] or f"MAT{self.evaluations[key].mat}"

    def partners(self, key: str) -> list[str]:
        """The nuclides with which this one's MF33 has covariances."""
        if self._options.no_cross_material:
            return []
        return [other for other in self._correlated(key) if other in self.evaluations]

    def of_correlations(self, key: str) -> Iterator[str]:
        """Which of the nuclide's correlations with others its tape lacks, and why."""
        others, kind = self._correlated(key), self._options.kind
        if not others or kind == "none":
            return
        if self._options.no_cross_material:
            yield f"The covariances with {', '.join(others)} were left out, as asked."
        elif kind == "mf32":
            yield f"Warning: MF32 has no place for the covariances with {', '.join(others)}."
        else:
            for other in filter(self._left_out.__contains__, others):
                yield f"Warning: MF33 lacks the covariances with {other}, {self._cause(other)}"
            if self.partners(key):
                yield (
                    "Those hold only with tapes that are exported with the same templates, range "
                    "and material numbers. For a tape to stand beside other evaluations of those "
                    "nuclides, export it with --no-cross-material."
                )

    def warnings(self) -> Iterator[str]:
        """Of the nuclides that were asked for and not written."""
        for key in self._left_out if self._all else ():
            yield f"Warning: nothing was written for {key}, {self._cause(key)}"

    def _cause(self, key: str) -> str:
        cause = str(self._left_out[key]).splitlines()[0].removesuffix(".")
        return f"which cannot be exported: {cause}."

    def _wanted(self) -> list[str]:
        keys = list(self.names)
        if self._all or len(keys) == 1:
            return keys
        nuclide = self._options.nuclide
        found = self._called(nuclide) if nuclide else list(self._templates) or self._target()
        if len(found) != 1:
            raise InputError(f"choose one of {', '.join(keys)} with --nuclide, or all")
        return found

    def _target(self) -> list[str]:
        """The deck's first nuclide, if it predicts no other. The rest then only serve its data."""
        mixtures = self._design.request.reactions.values()
        predicted, first = {each.nuclide for mix in mixtures for each in mix}, [*self.names][:1]
        return first if predicted == set(first) else []

    def _called(self, text: str) -> list[str]:
        """The nuclides that have this key, or else this name in any spelling."""
        if text in self.names:
            return [text]
        try:
            return [key for key, name in self.names.items() if name == standard_name(text)]
        except InputError:
            return []

    def _material_numbers(self, wanted: list[str]) -> dict[str, int]:
        numbers: dict[str, int] = {}
        for text in self._options.mat:
            nuclide, _, number = (part.strip() for part in text.rpartition("="))
            if not (number.isdecimal() and len(number) < 10 and 1 <= int(number) <= _HIGHEST_MAT):
                raise InputError(f"--mat {text}: a material number is from 1 to {_HIGHEST_MAT}")
            keys = self._called(nuclide) if nuclide else wanted
            if len(keys) != 1:
                example = f"{next(iter(self.names))}={number}"
                raise InputError(
                    f"--mat {text} must name one of the nuclides, as in --mat {example}"
                )
            if keys[0] in self._templates:
                raise InputError(f"the template of {keys[0]} has its own number: drop --mat {text}")
            if numbers.setdefault(keys[0], int(number)) != int(number):
                raise InputError(f"--mat gives {keys[0]} two numbers")
        return numbers

    def _varying_of(self, key: str) -> list[int]:
        bound = self._design.model
        own = [each for each in self._design.reactions if each.nuclide == key]
        reactions = [Reaction(key, "total"), *own] if own else []
        return self.joint.varying(key, bound.model.quantities(reactions, bound.fixed | bound.free))

    def _correlated(self, key: str) -> list[str]:
        own = self._varying[key]
        others = (other for other in self.names if other != key)
        return [other for other in others if self.joint.are_correlated(own, self._varying[other])]

    def _add(self, key: str, is_needed: bool) -> None:
        """A nuclide that cannot be exported is left out, unless it is the one asked for.

        Nor is it left out because its template does not suit, which the user can mend.
        """
        try:
            self.evaluations[key] = self._evaluation(key, is_needed)
        except InputError as error:
            if is_needed or key in self._into_templates:
                raise
            self._left_out[key] = error

    def _template(self, key: str) -> Material | None:
        """Call this once the nuclide itself is known to be fit for an export."""
        if self._options.kind in self._needs_variance and not self._varying[key]:
            raise InputError(f"no quantity of {key} was free, so it has no covariance")
        if key in self._templates:
            self._into_templates.add(key)
        return self._templates.get(key)

    def _check(self) -> None:
        if not self.chosen:
            raise next(iter(self._left_out.values()))
        numbers: dict[int, str] = {}
        names: dict[str, str] = {}
        for key, evaluation in self.evaluations.items():
            if (first := numbers.setdefault(evaluation.mat, key)) != key:
                raise InputError(
                    f"{first} and {key} would both be MAT {evaluation.mat}: give one of them "
                    f"another number, as in --mat {key}={_HIGHEST_MAT}"
                )
            name = self.names[key]
            if self._all and name and (first := names.setdefault(name, key)) != key:
                raise InputError(f"{first} and {key} are both {name}: export them one by one")
        if self._options.kind == "mf32" and self._all and any(map(self.partners, self.chosen)):
            raise InputError(
                "MF32 has no place for the covariances between nuclides: use --covariance mf33, "
                "which holds it all, or add --no-cross-material"
            )


def _templates(
    paths: Sequence[Path], targets: Mapping[str, Target], names: Mapping[str, str | None]
) -> dict[str, Material]:
    """The material of each nuclide that has one. Every tape must be for some nuclide."""
    found: dict[str, Material] = {}
    for path in paths:
        materials = read_materials(path.read_bytes(), str(path))
        matches = {key: _matching(materials, targets[key], names, key) for key in names}
        if not any(matches.values()):
            held = ", ".join(
                material.header["ZSYMAM"].replace(" ", "") for material in materials[:9]
            )
            wanted = ", ".join(
                name or f"a nuclide with A = {targets[key].mass_number}"
                for key, name in names.items()
            )
            raise materials[0].error(f"this template is for {held}, and the result for {wanted}")
        for key in filter(matches.get, matches):
            if key in found:
                raise InputError(f"{found[key].source} and {path} are both templates for {key}")
            found[key] = only_one(matches[key])
    return found


def _matching(
    materials: Sequence[Material], target: Target, names: Mapping[str, str | None], key: str
) -> list[Material]:
    """Those with the nuclide's name, or else with its mass and charge and no other's name."""
    name, mass_number = names[key], target.mass_number
    charge = look_up(name).charge if name else None
    alike = [m for m in materials if m.mass_number == mass_number and charge in (None, m.charge)]
    named = [each for each in alike if nuclide_of(each) == name]
    return named or [each for each in alike if nuclide_of(each) not in names.values()]
