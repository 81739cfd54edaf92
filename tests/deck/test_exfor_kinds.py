"""Named MISC columns, sensitivities, levels by Q value, and sets that are not what they seem."""

import re

import numpy as np
import pytest
from exfor_entries import TOTAL, entry, simple, subentry

from bmcfit.deck.document import parse
from bmcfit.deck.node import Origin
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError
from bmcfit.experiments.data.measurement import Expected
from bmcfit.experiments.data.reader import read_measurement
from bmcfit.models.base import Reaction

U238 = Expected("b", (Reaction("U-238", "total"),))
ROWS = [[10, 10, 1, 2, 100, 3], [20, 20, 1, -1, 300, 3], [30, 40, 1, 4, -200, 3]]
HEADINGS = ["EN", "DATA", "ERR-S", "MISC1", "MISC2", "MISC3"]
UNITS = ["KEV", "B", "PER-CENT", "PER-CENT", "MB", "MM"]
ENTRY = entry(subentry(2, [f"REACTION   {TOTAL}"], (HEADINGS, UNITS, ROWS)))
TABLE = "E_keV,xs_b,stat_%,misc1_%,misc2_mb\n" + "\n".join(str(row[:5])[1:-1] for row in ROWS)
SLOPES = np.array([[0.2, -0.2, 1.6], [0.1, 0.3, -0.2]])
BOTH = "sensitivities: [[MISC1, 0.5], [MISC2, 2]]"


def read(keys, content=ENTRY, expected=U238, data="{exfor: f}"):
    content = content if isinstance(content, bytes) else content.encode()
    node = parse(f"data: {data}\n{keys}", "deck", Origin(stored={"f": content}))
    return read_measurement(node, "e", expected, Sources())


def shifts(measured):
    return np.array([component.shift(measured.value) for component in measured.components])


def test_misc_columns_count_only_when_named():
    assert read("").components == ()
    assert shifts(read("correlated: [MISC1, misc2]")) == pytest.approx(SLOPES)


@pytest.mark.parametrize(("content", "data"), [(ENTRY, "{exfor: f}"), (TABLE, "f")])
def test_sensitivities_carry_the_covariance_of_their_parameters(content, data):
    item = f"{{{BOTH}, correlations: [[MISC2, MISC1, -0.6]], name: run}}"
    measured = read(f"correlated: [{item}]", content, data=data)
    covariance = np.array([[0.25, -0.6], [-0.6, 4]])
    assert shifts(measured).T @ shifts(measured) == pytest.approx(SLOPES.T @ covariance @ SLOPES)
    assert [each.name.upper() for each in measured.components] == ["RUN.MISC1", "RUN.MISC2"]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("MISC3", "MISC3 is in MM"),
        ("{sensitivities: []}", "give 1 to"),
        ("{sensitivities: [[ERR-S, 1]]}", "is the statistical"),
        ("{sensitivities: [[MISC1, -1]]}", "above zero|positive"),
        ("{sensitivities: [[MISC1, 1], [MISC1, 1]]}", "used twice"),
        (f"MISC1, {{{BOTH}}}", "used twice"),
        (f"{{{BOTH}, correlations: [[MISC1, MISC1, 0.5]]}}", "two different columns"),
        (f"{{{BOTH}, correlations: [[MISC1, MISC2, 1.5]]}}", "positive definite"),
    ],
)
def test_a_fault_is_named(item, message):
    with pytest.raises(InputError, match=message):
        read(f"correlated: [{item}]")


def test_real_sensitivities_add_up_to_the_entrys_total(reference_data):
    content = (reference_data / "data/more-exfor/14836.x4").read_bytes()
    sizes = [383.49, 0.060052, 0.024131, 0.04334, 0.82, 1, 0.01, 0.01, 0.01, 0.01]
    pairs = ", ".join(f"[MISC{k}, {size}]" for k, size in enumerate(sizes, 1))
    expected = Expected("", (Reaction("Ta-181", "total"),), "transmission")
    keys = "energy_range: [3 keV, 100 keV]\n"
    item = f"{{sensitivities: [{pairs}], correlations: [[MISC1, MISC2, 0.9931]]}}"
    named, remainder = (
        read(keys + more, content, expected, "{exfor: f, subentry: '2'}")
        for more in (f"correlated: [{item}]", "")
    )
    found, stated = (np.linalg.norm(shifts(each), axis=0) for each in (named, remainder))
    assert found == pytest.approx(stated, rel=0.01)


def test_a_level_is_found_by_its_q_value():
    data = (["EN", "Q-VAL", "DATA"], ["KEV", "MEV", "B"], [[200, -0.045, 1.1], [200, -0.148, 0.1]])
    text = entry(subentry(2, ["REACTION   (92-U-238(N,INL)92-U-238,PAR,SIG)"], data))
    for level, value in ((1, 1.1), (2, 0.1)):
        expected = Expected("b", (Reaction("U-238", f"inelastic_{level}"),), levels=(45.1e3, 149e3))
        assert read("uncertainty: 5%", text, expected).value.tolist() == [value]
    with pytest.raises(InputError, match="some isotope in natural U"):
        read("uncertainty: 5%", text.replace("238(N", "0(N"), expected)


def with_advice(text, expected, message):
    """The measurement that the line in a refusal gives."""
    with pytest.raises(InputError, match=message) as caught:
        read("uncertainty: 5%", text, expected)
    line = re.search("`((?:allow|where).*?)`", str(caught.value))[1]
    return read("uncertainty: 5%", text, expected, f"{{exfor: f, {line}}}")


def test_a_shell_does_not_see_all_that_is_nonelastic():
    text = entry(simple(reaction="(92-U-238(N,NON),,SIG)", bib=["METHOD     (SHELT)"]))
    expected = Expected("b", (Reaction("U-238", "nonelastic"),))
    assert with_advice(text, expected, "pass for elastic").value.tolist() == [10, 20, 40]


def test_ratios_in_several_spectra_are_not_taken_for_one():
    text = entry(simple(reaction="(92-U-235(N,ABS),,ALF,,SPA)", value_unit="NO-DIM"))
    expected = Expected(
        "", (Reaction("U-235", "capture"), Reaction("U-235", "fission")), "spectrum"
    )
    assert with_advice(text, expected, "several spectra").value.tolist() == [10]
    rows = [[25, None, 0.4], [None, 426, 0.1]]
    data = (["KT", "EN-MEAN", "DATA"], ["KEV", "KEV", "NO-DIM"], rows)
    text = entry(subentry(2, ["REACTION   (92-U-235(N,ABS),,ALF,,SPA)"], data))
    assert with_advice(text, expected, "several spectra").value.tolist() == [0.1]
