"""The term that serves an experiment's likelihood."""

from bmcfit.experiments.energy.scope import Scope
from bmcfit.experiments.experiment import Experiment, Whitening
from bmcfit.experiments.likelihood.terms import ExperimentTerm, GaussianTerm


def term_for(experiment: Experiment, whitening: Whitening, scope: Scope) -> ExperimentTerm:
    is_normal = experiment.likelihood.name == "gaussian"
    if is_normal and experiment.extra is None:
        if not scope.bound.model.has_levels:
            return GaussianTerm(experiment, scope, whitening)
        from bmcfit.experiments.resonances.term import BandedTerm

        return BandedTerm(experiment, scope, whitening)
    from bmcfit.experiments.likelihood.free_extra import free_extra_term
    from bmcfit.experiments.likelihood.general_term import GeneralTerm

    if is_normal:
        return free_extra_term(experiment, scope, whitening)
    return GeneralTerm(experiment, scope, whitening)
