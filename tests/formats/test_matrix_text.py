"""The text of MF33's matrices, against that of endf-parserpy's own writer."""

import numpy as np

from bmcfit.formats.endf import covariances
from bmcfit.formats.endf.covariances import FactorRows
from bmcfit.formats.endf.matrix_text import as_fields
from bmcfit.formats.endf.writing import as_text, new_material, parser


def test_numbers_of_every_size_have_the_digits_that_printf_gives():
    def field(value):
        digits, exponent = f"{value: .6e}".split("e")
        if abs(int(exponent)) >= 10:
            digits, exponent = f"{value: .5e}".split("e")
        return f"{digits:0<{11 - len(f'{int(exponent):+}')}}{int(exponent):+}"

    random = np.random.default_rng(0)
    values = random.normal(size=5000) * 10 ** random.uniform(-90, 20, 5000)
    values = np.r_[values, 0, 10.0 ** np.arange(-20, 20), 9.9999996, 9.999996e-10, 9.999996e-12]
    assert as_fields(values) == "".join(map(field, values))
    assert as_fields(np.array([-1e-120, 9.9999999e-11])) == " 0.000000+0 1.00000-10"


def test_sections_are_those_of_the_parser():
    random, material = np.random.default_rng(0), new_material(9237, "U-238", 92, 236.0)
    for size in range(2, 9):
        rows = {mt: random.normal(size=(size, 3)) * 10.0**-size for mt in (2, 51, 102)}
        rows[51][0] = 0
        covariances.put_matrix(material, FactorRows(9237, 1e3 * np.arange(1, size + 2), rows))
    assert sorted(material.files[33]) == [2, 51, 102]
    for mt, section in material.files[33].items():
        expected = parser().write({33: {mt: section}})[:-4]
        assert as_text(section).lines == [line[:75] for line in expected]
