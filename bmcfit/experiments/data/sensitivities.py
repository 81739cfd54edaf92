"""Correlated uncertainties from columns of derivatives by the parameters of a data reduction."""

from collections.abc import Callable

import numpy as np

from bmcfit.deck.node import Node
from bmcfit.formats.dataset import Role, Uncertainty

MAX_SENSITIVITIES = 100


def read_sensitivities(node: Node, find_column: Callable[[Node], Uncertainty]) -> list[Uncertainty]:
    """`{sensitivities: [[COLUMN, σ], ...], correlations: [[COLUMN, COLUMN, ρ], ...]}`

    Column k is J_k = ∂y/∂p_k, and p has the covariance C = L Lᵀ. The columns of J L are then
    independent, and their outer products sum to J C Jᵀ. Each keeps the name of its J_k.
    """
    node.mapping(("sensitivities", "correlations", "name"))
    pairs = [item.sequence(2) for item in node["sensitivities"].sequence()]
    if not 0 < len(pairs) <= MAX_SENSITIVITIES:
        raise node["sensitivities"].error(f"give 1 to {MAX_SENSITIVITIES} of [COLUMN, uncertainty]")
    columns = [find_column(name) for name, _ in pairs]
    for (name, _), column in zip(pairs, columns, strict=True):
        if column.role in (Role.TOTAL, Role.STATISTICAL):
            raise name.error(f"{column.name} is the {column.role.value} uncertainty")
    std = np.array([size.number(positive=True) for _, size in pairs])
    names, correlation = [column.name for column in columns], np.eye(len(pairs))
    for item in node["correlations"].sequence() if "correlations" in node else ():
        *ends, coefficient = item.sequence(3)
        found = [find_column(end).name for end in ends]
        if len(set(found) & set(names)) < 2:
            raise item.error(f"name two different columns among {', '.join(names)}")
        i, j = map(names.index, found)
        if correlation[i, j]:
            raise item.error(f"{names[i]} and {names[j]} are paired already")
        correlation[i, j] = correlation[j, i] = coefficient.number()
    try:
        factor = np.linalg.cholesky(correlation) * std[:, None]
    except np.linalg.LinAlgError:
        cause = "these are the correlations of no set of parameters: each must lie within ±1"
        raise node["correlations"].error(
            f"{cause}, and their matrix be positive definite"
        ) from None
    shifts = factor.T @ np.array([column.values for column in columns])
    return [
        column._replace(role=Role.CORRELATED, values=shift)
        for column, shift in zip(columns, shifts, strict=True)
    ]
