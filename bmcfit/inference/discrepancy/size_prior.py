"""The prior on the size τ of an effect, and the nodes on which it is integrated.

The effects of one kind in experiments on one quantity form a *pool*, with a typical size s that is
nearly log-uniform. Most of them have a size close to s. The others are outliers, whose sizes have
so long a tail that one of them does not widen the rest. In both parts (scale/τ)² ~ χ²_ν/ν, which
makes the effect itself follow Student's t.

The pools of one kind tell something of each other, but precise totals cannot vouch for a lone
capture set. So each takes their common s with even odds, and otherwise has one of its own.
"""

import numpy as np

from bmcfit.arrays import Array, IntArray
from bmcfit.inference.special import log_sum_exp, softmax

# Conventions, whose coverage scripts/check_calibration.py measures.
TYPICAL_RANGE = (0.001, 0.1)
_TYPICAL_POWER = 0.25
"""The density of ln s goes as s to this power. At 0, eight sets gave errors 14% too small."""
LONE_RANGE = (0.001, 0.2)
"""Of the log-uniform prior on the size of an effect that is in no pool."""
_CORE_DOF, _OUTLIER_DOF, _OUTLIER_SHARE = 12, 1, 0.05
_OUTLIER_FACTOR, _LEAST_OUTLIER = 2.0, 0.06  # an outlier's scale is these, in quadrature
_SIZE_RANGE = (1e-4, 1.0)
# Derived: the trapezoidal rule's steps in ln τ are then about as wide as the core, 1/√(2ν).
_TYPICAL_NODES, _SIZE_NODES = 15, 41

TYPICAL_SIZES = np.geomspace(*TYPICAL_RANGE, _TYPICAL_NODES)
LONE_SIZES = np.geomspace(*LONE_RANGE, _SIZE_NODES)


def log_uniform(nodes: Array) -> Array:
    """ln of the share of a log-uniform distribution that each node stands for, on the last axis."""
    halves = np.diff(np.log(nodes)) / 2
    weights = np.zeros(nodes.shape)
    weights[..., 1:] += halves
    weights[..., :-1] += halves
    return np.asarray(np.log(weights / weights.sum(-1, keepdims=True)))


def typical_prior() -> Array:
    """(S,) ln P(s), at each of TYPICAL_SIZES."""
    return np.log(softmax(log_uniform(TYPICAL_SIZES) + _TYPICAL_POWER * np.log(TYPICAL_SIZES)))


def given_common() -> Array:
    """(S, S) P(a pool's s | the common one), with the common one along the first axis."""
    return np.asarray((np.eye(len(TYPICAL_SIZES)) + np.exp(typical_prior())) / 2)


def nodes_near(sizes: Array, axes: IntArray) -> Array:
    """(G, T) for each effect. Its n axes can fix ln τ to 1/√(2n), so they crowd at its size."""
    width = 3 / np.sqrt(axes)[:, None]
    ends = np.arcsinh(np.log(np.array(_SIZE_RANGE) / sizes[:, None]) / width)
    steps = np.linspace(ends[:, 0], ends[:, 1], _SIZE_NODES, axis=1)
    return np.asarray(sizes[:, None] * np.exp(width * np.sinh(steps)))


def pooled_prior(nodes: Array) -> Array:
    """(S, G, T) ln P(τ | s), at each of TYPICAL_SIZES."""
    steps = log_uniform(nodes)

    def student(scales: Array, dof: int) -> Array:
        """The density of ln τ goes as x^ν exp(−ν x²/2), where x is the scale over τ."""
        x = scales[:, None, None] / nodes
        logs = dof * (np.log(x) - x**2 / 2) + steps
        return np.asarray(logs - log_sum_exp(np.moveaxis(logs, 2, 0))[..., None])

    core = student(TYPICAL_SIZES, _CORE_DOF)
    outliers = student(np.hypot(_OUTLIER_FACTOR * TYPICAL_SIZES, _LEAST_OUTLIER), _OUTLIER_DOF)
    shares = np.log([1 - _OUTLIER_SHARE, _OUTLIER_SHARE])
    return np.asarray(np.logaddexp(core + shares[0], outliers + shares[1]))
