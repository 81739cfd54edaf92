"""Time the set-up of a deck's self-shielding, and its sampling beside that with fixed factors.

    python scripts/bench_thick.py decks/u238-thick.yaml [KEY=VALUE ...]

The fixed factors are those at the answer, so that both runs fit the data equally well. Both have
the same variables. The deck's thick samples must be transmissions.
"""

import sys
import time
from pathlib import Path

from bmcfit.arrays import Array
from bmcfit.experiments.assemble import Assembly, assemble
from bmcfit.experiments.observables.thick import ThickSample
from bmcfit.experiments.observables.transmission import Transmission
from bmcfit.experiments.reweighting import reweighted
from bmcfit.inference.least_squares.displacement import joint_mode
from bmcfit.inference.solve import solve
from bmcfit.workflow.study import open_study, prepare


def with_fixed_factors(assembly: Assembly, values: Array) -> Assembly:
    problem, column, experiments = assembly.problem, values[:, None], []
    outputs = problem.model(column[problem.model_rows])
    for each in assembly.design.experiments:
        observable, measurement = each.observable, each.measurement
        if isinstance(observable, ThickSample):
            factors = observable.factor(measurement, assembly.scope).value(outputs, column)[:, 0]
            given = Transmission(observable.section, observable.sample.thickness_scale, 1.0, None)
            measurement = measurement._replace(self_shielding=factors)
            each = each._replace(observable=given, measurement=measurement)
        experiments.append(each)
    return assemble(assembly.design.with_surfaces(None)._replace(experiments=tuple(experiments)))


def main() -> None:
    study = open_study(Path(sys.argv[1]), [*sys.argv[2:], "solver.accept_misfit=true"])
    start = time.process_time()
    computed = prepare(study)
    print(f"set-up, with its least-squares fits: {time.process_time() - start:.2f} s")
    best = joint_mode(computed.problem, study.design.prior.mean)
    for name, assembly in (("computed", computed), ("fixed", with_fixed_factors(computed, best))):
        problem = reweighted(assembly, best, study.settings.nuisance).problem
        start = time.process_time()
        evaluations = solve(problem, study.settings).posterior.diagnostics["model_evaluations"]
        print(f"{name} factors: {time.process_time() - start:.2f} s, {evaluations} evaluations")


if __name__ == "__main__":
    main()
