"""A linear model of two reactions, made-up sets on it, and their answers by dense algebra."""

import warnings

import numpy as np

import bmcfit

GRID = np.geomspace(1e3, 1e6, 61)
"""The model is a straight line in E between these."""
NAMES = ("a", "b", "c", "d")
PRIOR_STD = 0.1


def _columns(reaction, energies):
    """σ⁰, and its derivatives by the four parameters, whose priors are centred on zero."""
    x, zero = np.log(GRID / 3e4) / 2, np.zeros(len(GRID))
    capture = np.exp(-x) * np.array([1 + zero, 1 + zero, x, zero, zero])
    total = capture + 10 * np.array([1 + zero, zero, zero, 1 + zero, x])
    table = {"capture": capture, "total": total, "rest": total - capture}[reaction]
    return np.column_stack([np.interp(energies, GRID, each) for each in table])


def cross_section(reaction, energies, parameters):
    return _columns(reaction, energies) @ np.append(1, parameters)


def made_up_set(
    random, reaction="capture", points=12, noise=0.01, stated=0.01, span=None, **hidden
):
    """Keys for an experiment at the parameters 0. `hidden` are its actual `offset` and `tilt`."""
    energies = np.geomspace(*(span or (random.uniform(4e3, 2e4), random.uniform(5e4, 2e5))), points)
    exact = cross_section(reaction, energies, np.zeros(4))
    error = stated * random.normal() + noise * random.normal(size=points)
    error += hidden.get("offset", 0) + hidden.get("tilt", 0) * np.log(energies / 3e4)
    error += hidden.get("scatter", 0) * random.normal(size=points)
    rows = np.column_stack([energies, exact * (1 + error), noise * exact])
    data = {"columns": ["energy_eV", "xs_b", "stat_b"], "rows": rows.tolist()}
    keys = {"observable": reaction, "data": data, "uncertainty": "stat"}
    return keys | ({"normalization": {"value": 1, "uncertainty": stated}} if stated else {})


def deck_for(folder, experiments, model=None, **sections):
    lines = [f"reaction,energy_eV,cross_section_b,{','.join(NAMES)}"]
    for reaction in ("capture", "total"):
        rows = np.column_stack([GRID, _columns(reaction, GRID)]).tolist()
        lines += [",".join([reaction, *map(repr, row)]) for row in rows]
    (folder / "model.csv").write_text("\n".join(lines))
    table = {"table": str(folder / "model.csv"), "sensitivities": "absolute", "reference": 0}
    return {
        "model": {"type": "linear", **table, **(model or {})},
        "parameters": {name: {"value": 0, "uncertainty": PRIOR_STD} for name in NAMES},
        "experiments": {f"set{index}": each for index, each in enumerate(experiments)},
        **sections,
    }


def run(deck, method="gls", **solver):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "not converged")
        return bmcfit.run(deck | {"solver": {"method": method, **solver}}, write=False)


def smooth_kernel(first, second, length=1.0):
    return np.exp(-0.5 * (np.log(first[:, None] / second) / length) ** 2)


def shape_covariance(energies):
    """A tilt about the mean of ln E, and a smooth function less its best straight line."""
    x = np.log(energies) - np.log(energies).mean()
    line = np.column_stack([np.ones_like(x), x])
    rest = np.eye(len(x)) - line @ np.linalg.pinv(line)
    return np.outer(x, x) + rest @ smooth_kernel(energies, energies) @ rest


class Dense:
    """Sets with no stated normalisation, with every covariance written out.

    Relative errors are fractions of the cross sections at the parameters `reference`.
    """

    def __init__(self, experiments, reference, unrecognized=(0, 0, 0), defect=0, length=1.0):
        self.reference, self.defect, self.length = reference, defect, length
        tables = [np.array(each["data"]["rows"]) for each in experiments]
        self.places = [
            (each["observable"], table[:, 0])
            for each, table in zip(experiments, tables, strict=True)
        ]
        columns = np.vstack([_columns(*place) for place in self.places])
        self.slopes, self.t = columns[:, 1:], columns @ np.append(1, reference)
        _, measured, uncertainty = np.vstack(tables).T
        self.residuals, self.noise = measured - columns[:, 0], np.diag(uncertainty**2)
        self.sets = np.split(np.arange(len(measured)), np.cumsum([len(t) for t in tables])[:-1])
        normalization, shape, scatter = unrecognized
        for own, (_, energies) in zip(self.sets, self.places, strict=True):
            relative = normalization**2 + shape**2 * shape_covariance(energies)
            relative += scatter**2 * np.eye(len(own))
            self.noise[np.ix_(own, own)] += relative * np.outer(self.t[own], self.t[own])

    def _prior(self, first, second):
        """The prior covariance of the true cross sections at two lists of places."""

        def block(one, other):
            slopes = _columns(*one)[:, 1:] @ _columns(*other)[:, 1:].T
            shared = [p for p in ("capture", "rest") if {one[0], other[0]} <= {p, "total"}]
            sizes = sum(
                np.outer(*(cross_section(part, e, self.reference) for _, e in (one, other)))
                for part in shared
            )
            kernel = smooth_kernel(one[1], other[1], self.length)
            return PRIOR_STD**2 * slopes + self.defect**2 * sizes * kernel

        return np.block([[block(one, other) for other in second] for one in first])

    @property
    def covariance(self):
        return self.noise + self._prior(self.places, self.places)

    @property
    def log_evidence(self):
        chi2 = self.residuals @ np.linalg.solve(self.covariance, self.residuals)
        return -0.5 * (chi2 + np.linalg.slogdet(2 * np.pi * self.covariance)[1])

    def _conditioned(self, mean, prior, cross):
        gain = np.linalg.solve(self.covariance, cross.T).T
        return mean + gain @ self.residuals, prior - gain @ cross.T

    def parameters(self):
        return self._conditioned(0, PRIOR_STD**2 * np.eye(4), PRIOR_STD**2 * self.slopes.T)

    def predicted(self, places):
        mean = np.concatenate([_columns(*place)[:, 0] for place in places])
        return self._conditioned(
            mean, self._prior(places, places), self._prior(places, self.places)
        )

    def left_out(self, index):
        """The set's offset from what the rest predict, its standard deviation, and its χ²."""
        own, covariance = self.sets[index], self.covariance
        rest = np.delete(np.arange(len(covariance)), own)
        gain = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[np.ix_(rest, own)]).T
        gap, t = self.residuals[own] - gain @ self.residuals[rest], self.t[own]
        weights = np.linalg.inv(covariance[np.ix_(own, own)] - gain @ covariance[np.ix_(rest, own)])
        return t @ weights @ gap / (t @ weights @ t), (t @ weights @ t) ** -0.5, gap @ weights @ gap

    def trend_chi2(self):
        columns = np.zeros((len(self.t), 2 * len(self.sets)))
        for index, (own, (_, energies)) in enumerate(zip(self.sets, self.places, strict=True)):
            columns[own, 2 * index] = self.t[own]
            columns[own, 2 * index + 1] = self.t[own] * np.log(energies)
        weighted = np.linalg.solve(self.covariance, columns)
        score = weighted.T @ self.residuals
        return score @ np.linalg.solve(columns.T @ weighted, score)
