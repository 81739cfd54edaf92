"""The way in to `resonances`, which a deck on any other model never imports."""

from bmcfit.experiments.energy.scope import Broadening, Scope


def broadened(scope: Scope, broadening: Broadening) -> Scope:
    """The scope as an experiment sees the model's levels, if it has any."""
    if not scope.bound.model.has_levels:
        return scope
    from bmcfit.experiments.resonances.broadened import BroadenedScope

    return BroadenedScope(scope, broadening)
