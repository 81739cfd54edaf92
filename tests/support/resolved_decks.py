"""Made-up resonances of U-238, as tables and as a tape, with a textbook formula for them."""

import numpy as np
from endf_cases import write_template

AWR, RADIUS = 236.0058, 9.4
LEVELS = np.array([[6.67123456, 0.0015, 0.023], [20.9, 0.01, 0.023], [36.7, 0.034, 0.023]])
"""E, Γn and Γγ in eV."""


def single_level(energy, levels=LEVELS):
    """The total and capture in barn at 0 K, by Breit and Wigner's formula for s waves."""
    k = 2.19680776e-4 * np.sqrt(energy) * AWR / (AWR + 1)
    area, phase = 0.04 * np.pi / k**2, k * RADIUS
    total, capture = area * np.sin(phase) ** 2, 0.0
    for centre, neutron, radiation in levels:
        neutron = neutron * np.sqrt(energy / centre)
        width = neutron + radiation
        x = 2 * (energy - centre) / width
        peak = area * neutron / width / (1 + x * x)
        total = total + peak * (np.cos(2 * phase) + x * np.sin(2 * phase))
        capture = capture + peak * radiation / width
    return total, capture


def ladder(count):
    return np.array([[8.0 + 5 * n, 0.002 + 0.001 * (n % 3), 0.023] for n in range(count)])


def write_transmission(path, levels=LEVELS, span=(4, 45), points=1500, seed=0):
    """At 0 K through 0.001 atoms/b, with a noise of 0.005."""
    energy = np.geomspace(*span, points + 2)[1:-1]
    value = np.exp(-0.001 * single_level(energy, levels)[0])
    value += np.random.default_rng(seed).normal(0, 0.005, points)
    rows = np.column_stack([energy, value, np.full(points, 0.005)])
    np.savetxt(path, rows, "%.10g", ",", header="energy_eV,transmission,statistical", comments="")


def write_deck(folder, levels=LEVELS, truth=None, span=(4, 45), points=1500):
    """A fit of `levels` by least squares, to data from the `truth` if that differs."""
    rows = (f"{e},0,0.5,{n},{g}" for e, n, g in levels)
    (folder / "levels.csv").write_text("\n".join(["E_eV,l,J,Gn_eV,Gg_eV", *rows]))
    write_transmission(folder / "foil.csv", levels if truth is None else truth, span, points)
    (folder / "deck.yaml").write_text(f"""\
model:
  type: resolved
  target: U-238
  resonances: levels.csv
  formalism: single-level
  scattering_radius: {RADIUS} fm
  vary: {{energy_range: [1 eV, 1 keV], energy: 2 meV, neutron: 10%, capture: 10%}}
experiments:
  foil:
    observable: transmission
    data: foil.csv
    thickness: {{value: 0.001, uncertainty: 0.5%}}
    temperature: 0 K
    resolution: none
predict: {{reactions: [total, capture], thermal: true, resonance_integral: {{to: 45 eV}}}}
solver: {{method: gls, nuisance: fit}}
""")
    return folder / "deck.yaml"


def write_tape(path, levels=LEVELS, za=92238.0):
    """With these levels, and nothing in MF3 within their range."""

    def edit(files):
        resolved = files[2][151]["isotope"][0]["range"][0]
        energy, neutron, radiation = levels.T
        columns = {"ER": energy, "GN": neutron, "GG": radiation, "GT": neutron + radiation}
        columns |= {"AJ": 0 * energy + 0.5, "GF": 0 * energy}
        resolved["LRF"] = 1
        resolved["l_group"][0] |= {"NRS": len(levels)} | {k: v.tolist() for k, v in columns.items()}
        files[3], files[33] = {}, {}
        for section in (each for file in files.values() for each in file.values()):
            section["ZA"] = za

    return write_template(path, edit)
