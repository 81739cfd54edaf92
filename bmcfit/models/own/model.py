"""A model that is a user's function or program, as the rest of bmcfit sees it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import NoReturn, TypeAlias

import numpy as np

from bmcfit.arrays import Array
from bmcfit.deck.variables import Quantity
from bmcfit.errors import InputError
from bmcfit.inference.problem import Stage
from bmcfit.models.base import Model, Reaction
from bmcfit.models.own.program import Program
from bmcfit.models.own.request import RunRequest, make_request
from bmcfit.models.own.template import check_exact

Stages: TypeAlias = Callable[[Mapping[Reaction, Array]], Stage]
"""Gives the stage for some energies, with the deck's fixed and free inputs."""


class _Forbidden:
    def __call__(self, values: Array) -> NoReturn:
        raise InputError(
            "this needs the model, but the model is the deck's own code, which only run, "
            "crosscheck and validate execute, and only with --allow-code"
        )

    linearise = __call__


class OwnModel(Model):
    """As a deck gives it, it cannot run: it has no `stages` until code has been allowed."""

    runs_code = True
    resolving_advice = "give it a finer model.resolution, such as 0.1%, or its model.thresholds"

    def __init__(
        self, masses: Mapping[str, float], program: Program, inputs: Mapping[str, Quantity]
    ):
        super().__init__(masses)
        self.program, self.inputs = program, inputs
        self.common_thresholds: Sequence[float] = ()
        """Those of every reaction, in eV."""
        self.max_runs = 0
        self.stages: Stages = lambda energies: _Forbidden()

    def with_stages(self, stages: Stages, *, smooth: bool) -> "OwnModel":
        """A copy that can run."""
        model = copy(self)
        model.stages, model.smooth = stages, smooth
        return model

    def quantities(
        self, reactions: Collection[Reaction], declared: Collection[str]
    ) -> Mapping[str, Quantity]:
        return self.inputs

    def thresholds(self, reaction: Reaction) -> Sequence[float]:
        return self.common_thresholds

    def stage(
        self,
        energies: Mapping[Reaction, Array],
        fixed: Mapping[str, float],
        free: Mapping[str, float],
    ) -> Stage:
        for name, value in fixed.items():
            fields = (field for field in self.program.fields if field.name == name)
            check_exact(fields, np.array([value]))
        return self.stages(energies)

    def request(self, *groups: Mapping[Reaction, Array]) -> RunRequest:
        """For the outputs of each group in turn. With several nuclides, names are `U-238.total`."""
        wanted = [(self.label(each), points) for group in groups for each, points in group.items()]
        request = make_request(wanted)
        check_exact((field for field in self.program.fields if field.is_energy), request.energies)
        return request
