"""Unrecognized uncertainties and a defect of given sizes, against covariances written out."""

import numpy as np
import pytest
from discrepant import Dense, cross_section, deck_for, made_up_set, run, shape_covariance
from scipy import stats

import bmcfit
from bmcfit.errors import InputError
from bmcfit.results import storage
from bmcfit.results.digest import digest

SIZES = {"normalization": 0.02, "shape": 0.01, "scatter": 0.005}
DEFECT = {"size": "3%", "length": 0.7}
AT = np.array([1.1e3, 1e4, 3e4, 9e5])
PREDICT = {"reactions": ["capture", "total"], "energies": AT.tolist()}


def sets_of(points=12, stated=0.0):
    random = np.random.default_rng(1)
    kinds = ("capture", "total", "capture", "total", "capture")
    return [
        made_up_set(random, kind, points, stated=stated, offset=0.02 * random.normal())
        for kind in kinds
    ]


def assert_close(mean, covariance, expected, tolerance):
    std = np.sqrt(np.diag(expected[1]))
    assert np.abs((mean - expected[0]) / std).max() < tolerance
    assert np.abs((covariance - expected[1]) / np.outer(std, std)).max() < 2 * tolerance


def assert_predictions(result, dense, tolerance):
    mean = np.concatenate([each.mean for each in result.cross_sections.values()])
    expected = dense.predicted([("capture", AT), ("total", AT)])
    assert_close(mean, result.pointwise_covariance, expected, tolerance)


@pytest.mark.parametrize("points", [12, 150])
@pytest.mark.parametrize(("method", "tolerance"), [("gls", 0.003), ("bmc", 0.035)])
@pytest.mark.parametrize(("unrecognized", "defect"), [(True, False), (False, True), (True, True)])
def test_given_sizes_add_to_the_covariance(
    tmp_path, unrecognized, defect, method, tolerance, points
):
    sets = sets_of(points)
    keys = {"unrecognized": unrecognized and SIZES, "predict": PREDICT}
    result = run(deck_for(tmp_path, sets, {"defect": defect and DEFECT}, **keys), method)
    sizes = unrecognized * np.array([*SIZES.values()])
    reference = result.defect.reference if defect else result.gls_fit.mean
    assert reference == pytest.approx(result.gls_fit.mean, abs=1e-3)
    dense = Dense(sets, reference, sizes, 0.03 * defect, 0.7)
    assert_close(result.posterior.mean, result.posterior.covariance, dense.parameters(), tolerance)
    assert_predictions(result, dense, tolerance)
    found, error = (result.diagnostics[key] for key in ("log_evidence", "log_evidence_error"))
    assert found == pytest.approx(dense.log_evidence, rel=2e-4, abs=4 * error + 0.02)
    assert error < 0.02
    offset, std, chi2 = np.transpose([dense.left_out(index) for index in range(len(sets))])
    assert result.validation.level == pytest.approx(offset / std, rel=0.003, abs=0.003)
    assert result.validation.offset_std == pytest.approx(std, rel=0.003)
    assert result.validation.chi2 == pytest.approx(chi2, rel=0.003)
    assert result.validation.trend_chi2 == pytest.approx(dense.trend_chi2(), rel=0.003)
    assert result.validation.trend_dof == 10


def test_far_from_the_data_a_defect_has_its_whole_size(tmp_path):
    sets = [each for each in sets_of() if each["observable"] == "capture"]
    deck = deck_for(tmp_path, sets, {"defect": {"size": "3%", "length": 0.3}}, predict=PREDICT)
    defect = run(deck).defect
    assert defect.reactions == ("capture", "elastic")
    capture, elastic = defect.curve_std
    assert capture[[0, -1]] == pytest.approx(0.03, rel=1e-3)
    assert capture.min() < 0.02
    assert elastic == pytest.approx(0.03, rel=1e-3)


def test_a_size_that_no_data_constrain_is_the_root_mean_square_of_its_prior(tmp_path):
    sets = [each for each in sets_of() if each["observable"] == "capture"]
    result = run(deck_for(tmp_path, sets, {"defect": "auto"}, predict=PREDICT))
    prior = stats.loguniform(0.001, 0.2).moment(2) ** 0.5
    assert result.defect.size[1] == pytest.approx(prior, rel=0.01)
    assert "no data constrain it" in bmcfit.summarise(result)


def test_a_defect_with_no_experiments_is_its_prior(tmp_path):
    result = run(deck_for(tmp_path, [], {"defect": "2%"}, predict=PREDICT), "bmc")
    capture, x = cross_section("capture", AT, np.zeros(4)), np.log(AT / 3e4) / 2
    expected = capture * np.sqrt(0.1**2 * (1 + x**2) + 0.02**2)
    assert result.cross_sections["capture"].std == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("treatment", ["marginalize", "fit", "fix"])
@pytest.mark.parametrize("method", ["gls", "mc_margi", "bmc"])
def test_the_terms_weigh_the_experiments_under_every_treatment(tmp_path, method, treatment):
    """Stated backgrounds θ are linear, so eq. 20 is the fit at θ = 0 plus its response to them."""
    sets = sets_of()
    widths = [0.3 if each["observable"] == "total" else 0.03 for each in sets]
    keyed = [
        s | {"background": {"value": 0, "uncertainty": w}}
        for s, w in zip(sets, widths, strict=True)
    ]
    deck = deck_for(tmp_path, keyed, {"defect": DEFECT}, unrecognized=SIZES, predict=PREDICT)
    result = run(deck, method, nuisance=treatment)
    best = run(deck, nuisance="fit")
    dense = Dense(sets, best.posterior.mean, (0, 0, 0), 0.03, 0.7)
    shifts = np.zeros((len(dense.t), len(sets)))
    for index, (own, (_, energies)) in enumerate(zip(dense.sets, dense.places, strict=True)):
        t, shifts[own, index] = dense.t[own], widths[index]
        relative = 0.02**2 + 0.01**2 * shape_covariance(energies)
        points = np.diag((0.005 * (t + best.nuisance.mean[index])) ** 2)
        dense.noise[np.ix_(own, own)] += relative * np.outer(t, t) + points
    places = [("capture", AT), ("total", AT)]
    held, residuals, responses = dense.predicted(places), dense.residuals, []
    for shift in shifts.T:
        dense.residuals = residuals + shift
        responses.append(dense.predicted(places)[0] - held[0])
    dense.residuals, dense.noise = residuals, dense.noise + shifts @ shifts.T
    cut = held[0], held[1] + np.transpose(responses) @ responses
    expected = {"fix": held, "marginalize": cut, "fit": dense.predicted(places)}[treatment]
    mean = np.concatenate([each.mean for each in result.cross_sections.values()])
    assert_close(mean, result.pointwise_covariance, expected, 0.004 if method == "gls" else 0.035)
    found, error = (result.diagnostics[key] for key in ("log_evidence", "log_evidence_error"))
    assert found == pytest.approx(dense.log_evidence, abs=4 * error + 0.02)
    assert error < 0.1
    if treatment == "marginalize":
        fit, (mean, covariance) = result.gls_fit_predictions, dense.predicted(places)
        assert fit.mean == pytest.approx(mean, rel=1e-4)
        assert fit.std == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.003)


def test_correlated_points_take_the_terms_too(tmp_path):
    sets = sets_of()
    uncertainty = np.array(sets[0]["data"]["rows"])[:, 2]
    matrix = 0.6 ** np.abs(np.subtract.outer(range(12), range(12))) * np.outer(
        uncertainty, uncertainty
    )
    first = {key: sets[0][key] for key in ("observable", "data")}
    first["covariance"] = {"kind": "statistical", "unit": "b2", "rows": matrix.tolist()}
    for sizes, defect in ((SIZES, 0.03), (False, 0)):
        model = {"defect": {"size": defect, "length": 0.7}}
        result = run(
            deck_for(tmp_path, [first, *sets[1:]], model, unrecognized=sizes, predict=PREDICT)
        )
        dense = Dense(
            sets, result.gls_fit.mean, SIZES.values() if sizes else (0, 0, 0), defect, 0.7
        )
        dense.noise[:12, :12] += matrix - np.diag(uncertainty**2)
        assert_predictions(result, dense, 0.003)
        assert result.diagnostics["log_evidence"] == pytest.approx(dense.log_evidence, abs=0.02)
        assert result.validation.chi2[0] == pytest.approx(dense.left_out(0)[2], rel=0.003)


@pytest.mark.parametrize("points", [12, 400])
def test_a_lognormal_set_is_the_normal_one_where_errors_are_small(tmp_path, points):
    """Its residuals cannot be compressed, so many of them are projected."""
    random = np.random.default_rng(2)
    sets = [made_up_set(random, "capture", points, 0.002, 0, offset=o) for o in (0.002, -0.002)]
    keyed = [each | {"likelihood": "lognormal"} for each in sets]
    sizes = {"normalization": 0.003, "shape": 0.001, "scatter": 0.001}
    deck = deck_for(tmp_path, keyed, {"defect": "0.2%"}, unrecognized=sizes, predict=PREDICT)
    result = run(deck, "bmc")
    dense = Dense(sets, result.gls_fit.mean, sizes.values(), 0.002)
    assert_predictions(result, dense, 0.05)
    # Each point's ln y differs from its first order by 0.002 of an uncertainty, with either sign.
    assert result.diagnostics["log_evidence"] == pytest.approx(dense.log_evidence, abs=0.3)


def test_an_experiment_may_have_sizes_of_its_own(tmp_path):
    sets = sets_of()[:3]
    own = [sets[0] | {"unrecognized": False}, sets[1] | {"unrecognized": {"shape": "2%"}}, sets[2]]
    result = run(deck_for(tmp_path, own, unrecognized=SIZES))
    found = np.transpose(result.unrecognized[:3])
    assert found == pytest.approx(np.array([[0, 0, 0], [0, 0.02, 0], [*SIZES.values()]]))
    dense = Dense(sets, result.posterior.mean)
    for index, (normalization, shape, scatter) in enumerate(found):
        rows, energies = dense.sets[index], dense.places[index][1]
        relative = (
            normalization**2 + shape**2 * shape_covariance(energies) + scatter**2 * np.eye(12)
        )
        dense.noise[np.ix_(rows, rows)] += relative * np.outer(dense.t[rows], dense.t[rows])
    assert_close(result.posterior.mean, result.posterior.covariance, dense.parameters(), 0.003)
    assert result.diagnostics["log_evidence"] == pytest.approx(dense.log_evidence, abs=0.02)


@pytest.mark.parametrize("treatment", ["marginalize", "fit"])
def test_the_budget_holds_the_terms(tmp_path, treatment):
    predict = {"reactions": ["capture"], "groups": [1e4, 3e4, 5e5, 1e6]}
    deck = deck_for(
        tmp_path, sets_of(stated=0.01), {"defect": DEFECT}, unrecognized=SIZES, predict=predict
    )
    result = run(deck, nuisance=treatment)
    budget = result.budget
    assert np.abs(budget.remainder).max() < 1e-6
    assert budget.unrecognized[4].sum() > 0.3 > budget.unrecognized[6].sum()
    # Each share is the variance's logarithmic derivative by that of its source.
    if treatment == "fit":
        deck["model"]["defect"] = DEFECT | {"size": 0.03 * 1.01}
        growth = np.log(run(deck, nuisance="fit").multigroup.std / result.multigroup.std)
        assert budget.defect[4:] == pytest.approx(growth / np.log(1.01), abs=0.01)


def test_a_result_with_the_terms_is_stored_whole_and_runs_again(tmp_path):
    deck = deck_for(
        tmp_path, sets_of(stated=0.01), {"defect": "auto"}, unrecognized="auto", predict=PREDICT
    )
    result = run(deck, "bmc", precision=0.05)
    (tmp_path / "first.h5").write_bytes(content := storage.encode(result))
    loaded = bmcfit.load(tmp_path / "first.h5")
    assert storage.encode(loaded) == content
    assert np.linalg.eigvalsh(np.corrcoef(loaded.samples.with_defect)).min() > 0
    assert storage.encode(bmcfit.run(tmp_path / "first.h5", write=False)) == content
    plain = digest(loaded)
    assert plain["experiments"]["set0"]["unrecognized"]["normalization"] > 0
    assert set(plain["defect"]["reactions"]) == {"capture", "elastic"}


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"unrecognized": "2%"}, "as in {normalization: 2%}"),
        ({"unrecognized": "atuo"}, "did you mean 'auto'"),
        ({"unrecognized": {"normalisation": "1%"}}, "did you mean 'normalization'"),
        ({"unrecognized": {"shape": 2}}, "is 2% meant?"),
        ({"unrecognized": {"shape": "-1%"}}, "above zero"),
        ({"unrecognized": {"shape": "1 b"}}, "unrecognized.shape"),
        ({"model": {"defect": {"length": 0.01}}}, "distance in ln E"),
        ({"model": {"defect": {"size": "80%"}}}, "at most 50%"),
    ],
)
def test_a_bad_size_is_refused(tmp_path, sections, cause):
    with pytest.raises(InputError) as error:
        run(deck_for(tmp_path, sets_of(), **sections))
    assert cause in str(error.value)
    assert error.value.position is not None


def test_a_student_set_must_be_exempt(tmp_path):
    sets = sets_of()
    sets[0]["likelihood"] = {"type": "student_t", "dof": 5000}
    with pytest.raises(InputError, match="add `unrecognized: false` to this experiment"):
        run(deck_for(tmp_path, sets, unrecognized=SIZES), "bmc")
    sets[0]["unrecognized"] = False
    result = run(deck_for(tmp_path, sets, unrecognized=SIZES), "bmc")
    del sets[0]["likelihood"]
    normal = run(deck_for(tmp_path, sets, unrecognized=SIZES))
    expected = normal.posterior.mean, normal.posterior.covariance
    assert_close(result.posterior.mean, result.posterior.covariance, expected, 0.035)
    assert result.diagnostics["log_evidence"] == pytest.approx(
        normal.diagnostics["log_evidence"], abs=0.1
    )
    assert result.validation.level == pytest.approx(normal.validation.level, abs=0.02)


@pytest.mark.parametrize("treatment", ["marginalize", "fit"])
@pytest.mark.parametrize("method", ["gls", "bmc"])
def test_a_normalisation_multiplies_the_defect_too(tmp_path, method, treatment):
    """A defect of endless length is one more factor on the level, which the deck can also fit."""
    random = np.random.default_rng(4)
    # On the same energies, no slope of the defect can stand in for a normalisation.
    sets = [
        made_up_set(random, points=40, noise=0.003, stated=0.03, span=(1e4, 9e4)) for _ in range(6)
    ]
    deck = deck_for(tmp_path, sets, {"defect": {"size": "5%", "length": 100}})
    deck["parameters"] |= {"b": 0, "c": 0, "d": 0}
    predict = {"reactions": ["capture"], "energies": [3e4]}
    result = run(deck | {"predict": predict}, method, nuisance=treatment)
    defect_std = 0.05 * (1 + result.defect.reference[0])
    del deck["model"]["defect"]
    deck["parameters"]["a"]["uncertainty"] = whole = np.hypot(0.1, defect_std)
    level = run(deck | {"predict": predict}, method, nuisance=treatment)
    share, std = (0.1 / whole) ** 2, level.posterior.std[0]
    expected_std = np.sqrt((share * std) ** 2 + share * defect_std**2)
    assert result.posterior.mean[0] == pytest.approx(
        share * level.posterior.mean[0], abs=0.05 * expected_std
    )
    assert result.posterior.std[0] == pytest.approx(expected_std, rel=0.035)
    own, other = (each.cross_sections["capture"] for each in (result, level))
    # What is left out is of second order in the normalisations: the drawn and the fitted ones.
    second_order = 0.03**2 + np.mean((result.defect.reference[1:] - 1) ** 2)
    assert own.mean == pytest.approx(other.mean, abs=second_order)
    assert own.std == pytest.approx(other.std, rel=0.035)
