"""SAMMY's and NJOY's answers, and real data. The limits are what a plain prototype reached."""

import numpy as np
import pytest
from resolved_cases import Case, calculated, points_at, sensitivities

from bmcfit.experiments.assemble import assemble
from bmcfit.models.hard_sphere import hard_sphere, wave_number
from bmcfit.workflow.run import run_study

CURVES = [
    ("sammy/ex003", "elastic_b", 3e-6),
    ("sammy/ex003", "fission_b", 8.5e-5),
    ("sammy/ex006", "fission_b", 3.6e-3),
    ("sammy/tr019", "sammy_prior", 5.5e-4),
    ("sammy/tr022", "sammy_prior", 2.9e-4),
    ("sammy/tr157", "sammy_prior", 4e-4),
    *(
        (f"njoy/{n}-0K", f"{r}_b", 9e-6)
        for n in ("u238", "pu241")
        for r in ("total", "elastic", "capture")
    ),
    ("njoy/pu241-0K", "fission_b", 9e-6),
    ("njoy/pu241-294K", "fission_b", 3.5e-5),
    *((f"njoy/{n}-294K", "capture_b", 3.5e-5) for n in ("u238", "pu241")),
    *((f"njoy/{n}-294K", "total_b", 1.2e-4) for n in ("u238", "pu241")),
    *((f"njoy/{n}-294K", "elastic_b", 4.5e-4) for n in ("u238", "pu241")),
]


@pytest.mark.parametrize(("name", "column", "limit"), CURVES)
def test_curves(reference_data, name, column, limit):
    case = Case(reference_data, name)
    observable = (case.given | case.given["reference_columns"][column])["observable"]
    found, expected = case.curve(observable), case.table()[column]
    assert (
        np.abs((found - expected) / (1 if observable == "transmission" else expected)).max() < limit
    )


def prior(value, std, unit=""):
    return {"value": f"{value!r} {unit}".strip(), "uncertainty": f"{std!r} {unit}".strip()}


CONDITIONS = {
    "temperature_K": ("temperature", "K", 1),
    "areal_density_per_barn": ("thickness", "", 1),
    "normalisation": ("normalization", "", 1),
    "background": ("background", "", 1),
    "path_box_m": ("resolution.path_width", "m", 100),
    "time_fwhm_us": ("resolution.time_fwhm", "us", 1),
    "time_tail_us": ("resolution.time_tail", "us", 1),
}


class SammyFit:
    """SAMMY fits the square roots of widths, and holds Γn/P(|E_r|) when E_r or a radius moves."""

    def __init__(self, case):
        self.case, self.table, self.listed = case, case.table(), case.given["fit"]["parameters"]
        foil = {"observable": "transmission", **case.conditions()}
        foil["thickness"] = case.given["areal_density_per_barn"]
        foil["data"] = points_at(self.table["energy_eV"].tolist(), "")
        parameters, self.targets = {}, []
        for each in self.listed:
            kind, value, std = each["kind"], each["prior"], each["prior_sd"]
            if kind in ("level", "radius"):
                radii = [f"{name}.scattering_radius" for name in case.nuclides]
                names = radii if kind == "radius" else [case.name_at(each["at"])]
                parameters |= {name: prior(value, std) for name in names}
                self.targets.append((names, 1))
            elif kind == "abundance":
                count = len(case.nuclides)
                foil["sample_scale"][f"n{each['at']}"] = prior(count * value, 0.01 * value)
                self.targets.append(([f"foil.sample_scale.n{each['at']}"], count))
            else:
                key, unit, factor = CONDITIONS[kind]
                owner = foil["resolution"] if "." in key else foil
                owner[key.rpartition(".")[2]] = prior(value, std, unit)
                self.targets.append(([f"foil.{key}"], factor))
        self.assembly = assemble(case.study({"foil": foil}, parameters).design)
        self.is_width = np.array([e["kind"] == "level" and e["at"][3] > 0 for e in self.listed])
        value, std = np.transpose([(each["prior"], each["prior_sd"]) for each in self.listed])
        self.prior = value
        self.start = np.where(self.is_width, np.sqrt(np.abs(value)), value)
        self.std = np.where(self.is_width, std / (2 * self.start), std)

    def _penetrability(self, place, physical):
        nuclide = self.case.given["nuclides"][place[0]]
        group = nuclide["groups"][place[1]]
        energy, radius = group["levels"][place[2]][0], group["radius_fm"]
        for each, value in zip(self.listed, physical, strict=True):
            energy = value if each.get("at") == [*place[:3], 0] else energy
            radius = value if each["kind"] == "radius" else radius
        rho = wave_number(nuclide["mass_ratio"], np.array([abs(energy)])) * radius
        return hard_sphere(rho, group["l"]).penetrability[-1][0]

    def physical(self, u):
        values = np.where(self.is_width, u * u, u)
        for index, each in enumerate(self.listed):
            if each["kind"] == "level" and each["at"][3] == 1:
                now, before = (self._penetrability(each["at"], at) for at in (values, self.prior))
                values[index] *= now / before
        return values

    def variables(self, u):
        names, values = self.assembly.problem.names, self.assembly.problem.prior.mean.copy()
        for (targets, factor), value in zip(self.targets, self.physical(u), strict=True):
            values[[names.index(name) for name in targets]] = factor * value
        return values

    def chi2(self, u):
        theory = calculated(self.assembly, self.variables(u))
        return (((self.table["data"] - theory) / self.table["sd"]) ** 2).sum()

    def run(self):
        """The last values of u, and their covariance."""
        u, is_fitted = self.start, [not each.get("propagated_only") for each in self.listed]
        for _ in range(self.case.given["fit"]["steps"]):
            moves = np.diag(1e-4 * self.std)
            chain = [(self.variables(u + m) - self.variables(u - m)) / 2e-4 for m in moves]
            values = self.variables(u)
            slopes = sensitivities(self.assembly, values) @ np.transpose(chain)
            slopes /= self.table["sd"][:, None]
            residuals = (self.table["data"] - calculated(self.assembly, values)) / self.table["sd"]
            covariance = np.linalg.inv(np.eye(len(u)) + slopes.T @ slopes)
            step = covariance @ (residuals @ slopes - (u - self.start) / self.std)
            u = u + np.where(is_fitted, step * self.std, 0)
        return u, covariance * np.outer(self.std, self.std)


def test_sammys_fit_of_silicon(reference_data):
    fit = SammyFit(Case(reference_data, "sammy/ex012"))
    (u, covariance), given = fit.run(), fit.case.given["fit"]
    mean, std = np.transpose([(each["sammy"], each["sammy_sd"]) for each in fit.listed])
    root = np.sqrt(covariance.diagonal())
    assert np.abs((fit.physical(u) - mean) / std).max() < 0.015
    np.testing.assert_allclose(root * np.where(fit.is_width, 2 * u, 1), std, rtol=2e-4)
    for row, printed in zip(
        covariance / np.outer(root, root), given["sammy_correlation_percent"], strict=True
    ):
        np.testing.assert_allclose(100 * row[: len(printed)], printed, atol=0.51)
    found = [fit.chi2(fit.start), fit.chi2(u)]
    np.testing.assert_allclose(found, given["sammy_chi2"][::2], rtol=2.5e-4)


@pytest.mark.parametrize(("name", "limit"), [("tr022", 3e-4), ("tr157", 6.5e-4)])
def test_sammys_posterior_curves(reference_data, name, limit):
    fit = SammyFit(Case(reference_data, f"sammy/{name}"))
    found = calculated(fit.assembly, fit.variables(fit.run()[0]))
    assert np.abs(found - fit.table["sammy_posterior"]).max() < limit
    assert np.abs(fit.table["sammy_prior"] - fit.table["sammy_posterior"]).max() > 10 * limit


def analysed(case, treatment):
    """The case's real runs by GLS. Their backgrounds are added as the prototype added them."""
    analysis, experiments = case.given["analysis"], {}
    for index, run in enumerate(analysis["runs"]):
        experiments[f"run{index}"] = case.conditions() | {
            "observable": "transmission",
            "data": str(case.folder / run["table"]),
            "uncertainty": "sd_uncorrelated",
            "correlated": ["background_1sd"],
            "energy_range": analysis["range_eV"],
            "thickness": prior(run["areal_density_per_barn"], run["areal_density_sd"]),
            "normalization": prior(1, run["normalisation_sd"]),
            "temperature": "temperature",
        }
    listed = analysis["parameters"]
    parameters = {case.name_at(e["at"]): prior(e["prior"], e["prior_sd"]) for e in listed}
    shares = [each["abundance"] for each in case.given["nuclides"]]
    nuisance = {
        "temperature": prior(case.given["temperature_K"], analysis["temperature_sd_K"], "K"),
        "n0.elastic_background": prior(0, analysis["constant_sd_b"] / shares[0]),
    }
    solver = {"method": "gls", "nuisance": treatment, "accept_misfit": True}
    study = case.study(experiments, parameters, nuisance=nuisance, solver=solver)

    def as_background(experiment):
        points = experiment.measurement
        added = [
            c._replace(relative=None, absolute=c.shift(points.value)) for c in points.components
        ]
        return experiment._replace(
            measurement=points._replace(components=(*added,), variance_law=None)
        )

    design = study.design._replace(experiments=(*map(as_background, study.design.experiments),))
    return run_study(study._replace(design=design))


def test_rhodium_meets_the_prototype(reference_data):
    case = Case(reference_data, "data/rh103")
    expected = case.given["prototype_result"]
    for treatment, answer in (("fit", expected), ("fix", expected["without_nuisance"])):
        result = analysed(case, treatment)
        mean, std = np.array(answer["mode"][:3]), np.array(answer["sd"][:3])
        assert np.abs((result.posterior.mean - mean) / std).max() < 0.05
        np.testing.assert_allclose(result.posterior.std, std, rtol=2e-3)
    assert result.misfit.by_experiment.sum() == pytest.approx(expected["chi2"], abs=0.3)


def test_hafnium_meets_the_prototype_and_the_published_energies(reference_data):
    case = Case(reference_data, "data/hf")
    result, expected = analysed(case, "fit"), case.given["prototype_result"]
    listed = case.given["analysis"]["parameters"]
    mean, std = (np.array(expected[key][: len(listed)]) for key in ("mode", "sd"))
    # The prototype's values have six digits. Its uncertainties of the two weakest neutron widths
    # differ by 1 and 2%, where finite differences bear out the derivatives here to 10⁻⁶.
    assert (np.abs(result.posterior.mean - mean) < 0.05 * std + 3e-6 * mean).all()
    assert (np.sort(np.abs(result.posterior.std / std - 1))[-3:] < [0.005, 0.02, 0.02]).all()
    for each, found in zip(listed, result.posterior.mean, strict=True):
        assert each["at"][3] or abs(found - each["prior"]) < 2 * each["published_sd"]
