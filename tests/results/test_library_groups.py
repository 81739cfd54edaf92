"""A library's group cross sections and uncertainties, against NJOY and closed forms."""

from itertools import pairwise

import numpy as np
import pytest
from endf_cases import HIGH, LOW, TOP, cross_section, steps_term, subsection, write_template
from njoy_runs import needs_njoy, process

from bmcfit.experiments.design import Groups
from bmcfit.experiments.predict import WEIGHTS
from bmcfit.formats.endf.covariances import list_reactions, remove_orphans
from bmcfit.formats.endf.ranges import put_ranges, read_ranges
from bmcfit.formats.endf.tape import read_materials
from bmcfit.formats.endf.unresolved import PARAMETERS, put_parameters, read_unresolved
from bmcfit.formats.endf.writing import write_material
from bmcfit.results.report.library_groups import library_groups

WHOLE = [1e-5, TOP]


def material_of(path):
    return read_materials(path.read_bytes(), path.name)[0].parsed(2, 3, 32, 33)


def grouped(material, reactions, bounds, weight="1/E"):
    return library_groups(material, reactions, Groups(np.array(bounds, float), WEIGHTS[weight]))


def made_up(folder, edit=lambda files: None):
    write_template(folder / "tape", edit)
    return material_of(folder / "tape")


def without_mf32(material):
    """ERRORR stops at this tape's resolved range."""
    material.remove(32, 151)


def as_in_mf32(material):
    """ERRORR pairs the ranges of MF2 and MF32 by their order, and takes its derivatives at the
    values that MF32 lists. So MF2 is given those."""
    for file in (2, 32):
        put_ranges(material, file, [r for r in read_ranges(material, file) if r.unresolved])
    remove_orphans(material)
    (whole,), (listed,) = read_unresolved(material), read_ranges(material, 32)
    groups = listed.fields["l_group"]
    values = np.hstack([np.array([group[key] for key in PARAMETERS], float) for group in groups])
    ladders = [
        ladder._replace(parameters=np.outer(own, np.ones_like(ladder.energies)))
        for ladder, own in zip(whole.ladders, values.T, strict=True)
    ]
    put_parameters(material, whole._replace(ladders=tuple(ladders)))
    list_reactions(material, [1, 2, 102])


def unchanged(material):
    pass


@needs_njoy
@pytest.mark.parametrize(
    ("name", "kev", "uncertain", "edit"),
    [
        ("whole-tapes/n-047_Ag_109-ENDF8.0.endf", [7.2, 20, 50, 100, 300], [2, 4, 102], unchanged),
        ("whole-tapes/n-094_Pu_241-ENDF8.0.endf", [0.3, 3, 30, 100], [2, 18, 102], unchanged),
        ("whole-tapes/n-095_Am_242m1-ENDF8.0.endf", [0.1, 3, 30, 100], [2, 18, 102], unchanged),
        ("whole-tapes/n-018_Ar_37-tendl2023.endf", [6, 7, 30, 100], [1, 2, 102], without_mf32),
        ("whole-tapes/n-027_Co_058-ENDF8.0.endf", [3, 10, 30, 100], [], unchanged),
        ("whole-tapes/n-036_Kr_083-ENDF8.0.endf", [0.3, 10, 30, 100, 200], [], unchanged),
        ("whole-tapes/73-Ta-181g.jeff33", [2.4, 10, 30, 100, 200], [], unchanged),
        ("endf/u238-jendl33.endf", [10, 20, 50, 100, 140], [1, 2, 102], as_in_mf32),
        ("endf/ge71-endfb80.endf", [2, 10, 50, 170], [2, 102], as_in_mf32),
        ("endf/th232-endfb4.endf", [4, 10, 45], [], unchanged),
        ("endf/pu238-endfb4.endf", [0.2, 1, 10, 40], [], unchanged),
    ],
)
def test_groups_are_those_of_njoy(reference_data, tmp_path, name, kev, uncertain, edit):
    material, bounds = material_of(reference_data / "data" / name), 1e3 * np.array(kev)
    edit(material)
    (tmp_path / "tape").write_bytes(write_material(material, []))
    njoy = process(tmp_path / "tape", tmp_path / "njoy", [1, *bounds, TOP] if uncertain else None)
    for mt in {1, 2, 4, 18, 102} & set(njoy.pointwise):
        found = grouped(material, [mt], bounds)
        middles = (np.geomspace(*ends, 20001)[1::2] for ends in pairwise(bounds))
        expected = [njoy.at(mt, energies).mean() for energies in middles]
        # RECONR draws straight lines between the energies of an unresolved range, which are few.
        assert found.mean == pytest.approx(expected, rel=6e-3, abs=1e-3)
        if mt in uncertain:
            stated = np.sqrt(njoy.relative[mt, mt].diagonal()[1:-1]) * found.mean
            # ERRORR takes one-sided differences of 1% for MF32, and samples them in steps.
            assert found.std == pytest.approx(stated, rel=0.03 if 32 in material.files else 1e-3)


@needs_njoy
def test_short_range_lumped_and_derived_terms_are_those_of_errorr(tmp_path):
    def edit(files):
        files[3][1] = cross_section((1e-5, 0), (HIGH, 0.53), (HIGH, 11.171), (TOP, 3.2))
        files[33][102]["subsection"][0] = subsection(102, steps_term(8, [1e4, 9e5], [1e-5, 0]))
        files[33][102] |= {"NL": 1, "subsection": files[33][102]["subsection"][:1]}
        files[33][51] = files[33][52] = {"MTL": 851, "NL": 0}
        lump = [subsection(851, steps_term(1, WHOLE, [0.25, 0]))]
        files[33][851] = {"MTL": 0, "NL": 1, "subsection": lump}
        files[33][2]["subsection"][0]["nc_subsection"][0]["XMT"] = [1.0, 102.0, 851.0]

    material, bounds = made_up(tmp_path, edit), [2e5, 2.1e5, 4e5, 8e5]
    njoy = process(tmp_path / "tape", tmp_path / "njoy", [1, *bounds, TOP])
    for own, mt in ((2, 2), (102, 102), (4, 851)):
        found = grouped(material, [own], bounds)
        assert found.std == pytest.approx(np.sqrt(njoy.covariance([mt]).diagonal()[1:-1]), rel=5e-3)


@pytest.mark.parametrize(
    ("law", "mean"), [(1, 1), (2, 2.5), (3, 5 - 3 / np.log(4)), (4, 3 / np.log(4)), (5, 2.5)]
)
def test_each_interpolation_law_has_its_integral(tmp_path, law, mean):
    def edit(files):
        files[3][102] = cross_section((2e5, 1.0), (8e5, 4.0))
        files[3][102]["xstable"]["INT"] = [law]

    found = grouped(made_up(tmp_path, edit), [102], [2e5, 8e5], "flat")
    assert found.mean == pytest.approx([mean], rel=1e-5)


def test_a_group_that_reaches_into_the_resolved_range_has_no_value(tmp_path):
    found = grouped(made_up(tmp_path), [102], [1e4, 1.9e4, 2.1e4, 4e4])
    assert np.isnan(found.mean).tolist() == np.isnan(found.std).tolist() == [True, True, False]
    assert "resolved resonances up to 20 keV" in found.causes[1]
    assert found.std[2] / found.mean[2] == pytest.approx(np.hypot(0.02, 0.01))


def test_a_sum_has_the_covariance_of_its_parts(tmp_path):
    material, bounds = made_up(tmp_path), [2e5, 4e5]
    capture, alpha, both = (grouped(material, mts, bounds) for mts in ([102], [107], [102, 107]))
    variance = capture.std**2 + alpha.std**2 + 2e-4 * capture.mean * alpha.mean
    assert both.std == pytest.approx(np.sqrt(variance))
    assert grouped(material, [101], bounds).std == pytest.approx(both.std)


def _only_above(reaction):
    def edit(files):
        part = subsection(reaction, steps_term(1, [1e-5, 3e4, TOP], [0, 0.01, 0]))
        files[33][reaction] = {"MTL": 0, "NL": 1, "subsection": [part]}

    return edit


def _resting_on_a_standard(files):
    term = {"LTY": 1, "E1": 1e-5, "E2": 3e4, "MATS": 9228, "MTS": 18, "NEI": 2}
    term |= {"XMFS": 0.0, "XLFSS": 0.0, "E": [1e-5, 3e4], "WE": [1.0, 0.0]}
    files[33][102]["subsection"][0] |= {"NC": 1, "nc_subsection": [term]}


@pytest.mark.parametrize(
    ("edit", "reaction", "cause"),
    [
        (_only_above(102), 102, "covers only part"),
        (_only_above(1), 2, "covers only part"),
        (_resting_on_a_standard, 102, "rests on another evaluation"),
        (_resting_on_a_standard, 2, "rests on another evaluation"),
    ],
)
def test_part_of_an_uncertainty_is_never_given_for_the_whole(tmp_path, edit, reaction, cause):
    found = grouped(made_up(tmp_path, edit), [reaction], [LOW, 4e4, 4.4e4])
    assert np.isfinite(found.mean).all()
    assert np.isnan(found.std).tolist() == [True, False]
    assert cause in found.causes[0]


def test_a_tape_without_covariances_says_so(tmp_path):
    found = grouped(made_up(tmp_path, lambda files: files[33].clear()), [1], [LOW, HIGH])
    assert np.isnan(found.std).all()
    assert found.causes == ["it has no covariances"]


def test_a_negative_variance_is_no_uncertainty(tmp_path):
    def edit(files):
        files[33][107]["subsection"] = [subsection(107, steps_term(1, WHOLE, [-0.04, 0]))]

    found = grouped(made_up(tmp_path, edit), [107], [LOW, HIGH])
    assert np.isnan(found.std).all()
    assert "negative variance" in found.causes[0]


def test_a_processed_tape_is_whole_in_mf3_and_its_mf32_is_not_passed_over(reference_data):
    material = material_of(reference_data / "data/endf/u238-jendl33.endf")
    material.header["LRP"] = 2
    found = grouped(material, [1], [5e3, 1e5, 2e5, 3e5])
    assert np.isfinite(found.mean).all()
    assert ["MF32" in cause for cause in found.causes] == [True, True, False]
