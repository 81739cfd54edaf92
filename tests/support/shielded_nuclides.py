"""Nuclides of several kinds, with plausible round values, for checks of self-shielding."""

from urr_decks import reference_model, urr

_TANTALUM = """
target: Ta-181
max_l: 2
levels: [[6.237 keV, 9/2-], [136.26 keV, 9/2+]]
"""
_PLUTONIUM = """
target: Pu-239
max_l: 1
levels: [[7.861 keV, 3/2+]]
fission:
  - {spin_parity: 0+, width: 2 eV, dof: 2}
  - {spin_parity: 1+, width: 35 meV, dof: 1}
  - {spin_parity: 1-, width: 0.9 eV, dof: 2}
  - {spin_parity: 2-, width: 0.6 eV, dof: 2}
"""
_URANIUM = """
target: U-235
max_l: 0
levels: []
fission:
  - {spin_parity: 3-, width: 0.25 eV, dof: 3}
  - {spin_parity: 4-, width: 0.15 eV, dof: 2}
"""
_NUCLIDES = {
    "Ta-181": (_TANTALUM, [1.7e-4, 0.5e-4, 2.3e-4], 0.0, 4.2, 0.06),
    "Th-232": ("target: Th-232\nmax_l: 1\nlevels: []", [0.9e-4, 1.8e-4], -0.15, 17.0, 0.025),
    "Pu-239": (_PLUTONIUM, [1.2e-4, 1.8e-4], -0.12, 2.2, 0.043),
    "U-235": (_URANIUM, [1.0e-4], -0.14, 0.5, 0.038),
    "Zr-90": ("target: Zr-90\nmax_l: 1\nlevels: []", [0.6e-4, 4.5e-4], -0.12, 7000.0, 0.2),
    "Fe-56": ("target: Fe-56\nmax_l: 1\nlevels: []", [2.3e-4, 0.4e-4], 0.0, 25000.0, 0.9),
}


def shielded_nuclide(name):
    """The model and its values."""
    if name not in _NUCLIDES:
        return reference_model(name)
    text, strengths, distant, spacing, radiation = _NUCLIDES[name]
    values = {f"S{wave}": strength for wave, strength in enumerate(strengths)}
    return urr(text), values | {"Rinf0": distant, "D0": spacing, "Gg0": radiation}
