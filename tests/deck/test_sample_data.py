"""The data of thick samples: their kinds, thicknesses and temperatures."""

import re

import pytest
from exfor_entries import entry, subentry

from bmcfit.deck.document import parse
from bmcfit.deck.node import Origin
from bmcfit.deck.sources import Sources
from bmcfit.errors import InputError
from bmcfit.experiments.data.measurement import Expected
from bmcfit.experiments.data.reader import read_measurement
from bmcfit.models.base import Reaction

REACTIONS = {"transmission": "total", "fission_yield": "fission"}


def read(content, kind, data="f", nuclide="U-238", keys=""):
    content = content if isinstance(content, bytes) else content.encode()
    node = parse(f"data: {data}\nuncertainty: 1%\n{keys}", "deck", Origin(stored={"f": content}))
    expected = Expected("", (Reaction(nuclide, REACTIONS.get(kind, "capture")),), kind)
    return read_measurement(node, "e", expected, Sources())


def made_up(code, common, values=(0.1, 0.2)):
    rows = [[10.0 * (1 + index), value] for index, value in enumerate(values)]
    data = (["EN", "DATA"], ["KEV", "NO-DIM"], rows)
    headings, units, numbers = zip(*common, strict=True)
    common = (headings, units, [numbers])
    return entry(subentry(2, [f"REACTION   (92-U-238{code})"], data, common))


@pytest.mark.parametrize(
    ("file", "number", "nuclide", "kind", "thicknesses", "temperature"),
    [
        ("exfor/41016", 4, "U-238", "transmission", {0.0237}, None),
        ("exfor/41016", 10, "U-238", "self_indication", {0.0237}, None),
        ("more-exfor/10577", 6, "U-238", "transmission", {0.031}, 975),
        ("more-exfor/10577", 11, "U-238", "self_indication", {0.00758}, 301),
        # The indicator's thickness is mistyped here, as more than the filter's.
        ("more-exfor/10577", 12, "U-238", "self_indication", {0.0155}, 301),
        ("more-exfor/14836", 2, "Ta-181", "transmission", {0.00566}, None),
        (
            *("more-exfor/41405", 8, "Th-232", "self_indication"),
            *({0.0065, 0.013, 0.0258, 0.0517, 0.0976, 0.149}, None),
        ),
    ],
)
def test_real_entries(reference_data, file, number, nuclide, kind, thicknesses, temperature):
    content = (reference_data / "data" / f"{file}.x4").read_bytes()
    measured = read(content, kind, f"{{exfor: f, subentry: '{number}'}}", nuclide)
    assert set(measured.thickness) == thicknesses
    found = measured.temperature
    assert found is None if temperature is None else set(found) == {temperature}


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("(N,TOT),,TRN/TMP", "transmission"),
        ("(N,TOT),,TRN,,TMP/AV", "transmission"),
        ("(N,G)92-U-239,,SIF,,SPA", "self_indication"),
        ("(N,G)92-U-239,,RYL", "capture_yield"),
        ("(N,F),,RYL", "fission_yield"),
    ],
)
@pytest.mark.parametrize("temperature", [("K", 300.0), ("DEG-K", 300.0), ("DEG-C", 26.85)])
def test_codes_and_units(code, kind, temperature):
    text = made_up(code, [("THICKNESS", "ATOMS/B", 0.05), ("TEMP", *temperature)])
    measured = read(text, kind, "{exfor: f}")
    assert measured.temperature == pytest.approx([300, 300])
    assert measured.thickness.tolist() == [0.05, 0.05]
    other = "capture_yield" if kind == "self_indication" else "self_indication"
    with pytest.raises(InputError, match="but the experiment measures"):
        read(text, other, "{exfor: f}")


@pytest.mark.parametrize(
    "common",
    [
        [("THICKNESS", "MM", 2.0), ("TEMP", "EV", 0.025)],
        [("THICKNESS", "ATOMS/B", 0.1), ("THICKNESS", "ATOMS/B", 0.2)],
    ],
)
def test_what_is_unclear_is_left_to_the_deck(common):
    measured = read(
        made_up("(N,TOT),,TRN", common), "transmission", "{exfor: f}", keys="thickness: 1"
    )
    assert (measured.thickness, measured.temperature) == (None, None)


@pytest.mark.parametrize(
    ("heading", "kelvin"),
    [
        ("temperature_K", 20),
        ("T (K)", 20),
        ("Sample temperature [°C]", 293.15),
        ("temp_degC", 293.15),
        ("temperature", None),
        ("temperature_keV", None),
    ],
)
def test_a_column_of_temperatures(heading, kelvin):
    found = read(f"E_keV,transmission,{heading}\n10,0.5,20\n", "transmission").temperature
    assert found is None if kelvin is None else found == pytest.approx([kelvin])


def test_each_kind_takes_its_own_column():
    table = "E_keV,transmission,self-indication,capture yield,fission_yield\n10,0.5,0.4,0.3,0.2\n"
    kinds = ("transmission", "self_indication", "capture_yield", "fission_yield")
    assert [read(table, kind).value[0] for kind in kinds] == [0.5, 0.4, 0.3, 0.2]
    with pytest.raises(InputError, match="is no self_indication"):
        read("E_keV,transmission\n10,0.5\n", "self_indication")


def test_raw_data_need_leave():
    text = made_up("(N,G)92-U-239,,RYL,,RAW", [("THICKNESS", "ATOMS/B", 0.05)])
    with pytest.raises(InputError, match="coded RAW") as caught:
        read(text, "capture_yield", "{exfor: f}")
    line = re.search("add `(.*?)`", str(caught.value))[1]
    assert read(text, "capture_yield", f"{{exfor: f, {line}}}").value.tolist() == [0.1, 0.2]


def test_a_yield_over_the_thickness_is_refused():
    text = made_up("(N,G)92-U-239,,RYL,,AV", [("THICKNESS", "ATOMS/B", 0.003)], (1.9, 0.5))
    with pytest.raises(InputError, match="at most 1"):
        read(text, "capture_yield", "{exfor: f}")


def test_thicknesses_in_another_unit_are_not_taken_for_one():
    data = (["EN", "THICKNESS", "DATA"], ["KEV", "G/CM-SQ", "NO-DIM"], [[9, 2, 0.9], [9, 4, 0.8]])
    text = entry(subentry(2, ["REACTION   (92-U-238(N,TOT),,TRN)"], data))
    with pytest.raises(InputError, match="several values of THICKNESS") as caught:
        read(text, "transmission", "{exfor: f}", keys="thickness: 0.005")
    data = "{exfor: f, " + re.search("`(where.*?)`", str(caught.value))[1] + "}"
    with pytest.raises(InputError, match="its unit is G/CM-SQ"):
        read(text, "transmission", data)
    assert read(text, "transmission", data, keys="thickness: 0.005").value.tolist() == [0.9]


def test_an_impure_sample_must_be_described():
    text = made_up("(N,G)92-U-239,,RYL", [("THICKNESS", "ATOMS/B", 0.003)])
    text = text.replace(
        "AUTHOR  ", "SAMPLE     (92-U-235,ENR=0.2)\n           (92-U-238,ENR=0.8)\nAUTHOR  "
    )
    with pytest.raises(InputError, match="only 80% U-238"):
        read(text, "capture_yield", "{exfor: f}")
    assert not read(text, "capture_yield", "{exfor: f}", keys="sample: {U-238: 1}").notes
    assert not read(text.replace("0.8)", "0.998)"), "capture_yield", "{exfor: f}").notes


def test_a_heated_filter_says_nothing_of_its_indicator():
    text = made_up("(N,G)92-U-239,,SIF", [("THICKNESS", "ATOMS/B", 0.03), ("TEMP", "K", 975)])
    with pytest.raises(InputError, match="indicator's temperature") as caught:
        read(text, "self_indication", "{exfor: f}")
    line = re.search("write `(.*?)`", str(caught.value))[1]
    assert read(text, "self_indication", "{exfor: f}", keys=line).temperature[0] == 975
