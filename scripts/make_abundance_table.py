# /// script
# dependencies = ["periodictable==2.1.0"]
# ///
"""Write bmcfit/models/abundances.txt from the copy of IUPAC's table that periodictable ships.

uv run scripts/make_abundance_table.py
"""

import re
from pathlib import Path

from periodictable.mass import isotope_abundance

TABLE = Path(__file__).resolve().parent.parent / "bmcfit" / "models" / "abundances.txt"
HEADER = """\
# Atom fractions in the natural elements: IUPAC's Commission on Isotopic Abundances and Atomic
# Weights, Isotopic compositions of the elements 2021, www.ciaaw.org. Where that gives a range, this
# is its middle, but N and Ar are as in air, and Pb is from Meija et al., Pure and Applied Chemistry
# 88, 293 (2016). Written by scripts/make_abundance_table.py.
"""
ISOMERS = {"Ta-180": "Ta-180m"}
"""The one nuclide that nature holds in an excited state."""


def elements():
    """Each element's fractions, from the text of the table: the package's own objects lack U."""
    for block in re.split(r"\n(?=\d)", isotope_abundance):
        heading, *lines = block.splitlines()
        shares = {}
        for line in lines:
            mass_number, figure = line.split()[:2]
            ends = [float(end) for end in figure.partition("(")[0].strip("[]").split(",")]
            shares[f"{heading.split()[1]}-{mass_number}"] = sum(ends) / len(ends)
        yield shares


def rows():
    for shares in elements():
        for name, share in shares.items():
            yield f"{ISOMERS.get(name, name)} {share / sum(shares.values()):.7g}\n"


if __name__ == "__main__":
    TABLE.write_text(HEADER + "".join(rows()))
