"""Models for tests, built as a deck would build them."""

import json

import numpy as np
from reference_cases import physics_reference

from bmcfit.deck.document import parse
from bmcfit.deck.node import Origin
from bmcfit.deck.sources import Sources
from bmcfit.models.base import Reaction
from bmcfit.models.types import read_model


def urr(text):
    """The model of a `model` section, given without its type."""
    return read_model(parse(f"type: urr\n{text}", "deck.yaml", Origin()), Sources())


def reference_model(nuclide):
    """The model and values of U-238 or Au-197, for which there are reference ladders."""
    case = physics_reference("resonance-scatter", nuclide)
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in case["model"].items())
    return urr(text), case["parameters"]


def stage_of(model, reactions, energies, values, free=()):
    """A stage in the `free` quantities, and their values as a batch of one."""
    wanted = {Reaction(model.nuclides[0], name): np.array(energies, float) for name in reactions}
    fixed = {name: value for name, value in values.items() if name not in free}
    stage = model.stage(wanted, fixed, {name: values[name] for name in free})
    return stage, np.array([values[name] for name in free]).reshape(-1, 1)


def cross_sections(model, reactions, energies, values):
    stage, point = stage_of(model, reactions, energies, values)
    return dict(zip(reactions, stage(point).reshape(len(reactions), -1), strict=True))


def assert_exact_derivatives(stage, point):
    """Each derivative must stand out from rounding, and agree with a five-point difference."""
    outputs, jacobian = stage.linearise(point)
    np.testing.assert_allclose(outputs, stage(point), rtol=1e-13)
    steps = np.diag(3e-3 * np.abs(point[:, 0]))
    near, far = (stage(point + n * steps) - stage(point - n * steps) for n in (1, 2))
    differences = (8 * near - far).T / 12
    exact = jacobian[..., 0] * steps.sum(axis=1, keepdims=True)
    rounding = 1e-12 * outputs[:, 0]
    for found, expected in zip(exact, differences, strict=True):
        assert (np.abs(expected) > 100 * rounding).any()
        assert (np.abs(found - expected) <= 1e-5 * np.abs(expected) + rounding).all()


FISSILE = """
target: Pu-239
max_l: 3
levels: [[7.861 keV, 3/2+], [57.275 keV, 5/2+], [75.705 keV, 7/2+], [90 keV, 1/2-]]
fission:
  - {spin_parity: 0+, width: Gf0, dof: 2}
  - {spin_parity: 1+, width: Gf1, dof: nu, barrier: Eb, curvature: hw}
  - {spin_parity: 1-, width: Gf0, dof: 0.3}
  - {spin_parity: 2-, width: 0.5, dof: nu, barrier: -100 keV, curvature: hw}
"""
FISSILE_WAVES = {
    **{"S0": 1.2e-4, "S1": 1.8e-4, "S2": 1.2e-4, "S3": 1.5e-4, "radius": 8.9},
    **{"Rinf0": -0.12, "Rinf1": 0.1, "Rinf2": -0.25, "Rinf3": 0.3},
    **{"S0_slope": 0.4, "S1_slope": -0.7, "S2_slope": 0.2, "S3_slope": 1.0},
    **{"Rinf0_slope": 0.1, "Rinf1_slope": -0.3, "Rinf2_slope": 0.5, "Rinf3_slope": 0.6},
}
FISSILE_VALUES = {
    **FISSILE_WAVES,
    **{"D0": 2.2, "Gg0": 0.043, "Gg1": 0.04, "gamma_exponent": 2.0, "level_density": 29.0},
    **{"binding_energy": 6.534e6, "pairing_energy": 1.04e6},
    **{"Gf0": 2.0, "Gf1": 0.035, "nu": 1.4, "Eb": 2e5, "hw": 6e5},
}
