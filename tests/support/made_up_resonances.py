"""Made-up transmissions through a few levels: a plain one, a doublet and a barely visible one."""

import numpy as np
from resolved_cases import calculated, study_of_deck

from bmcfit.experiments.assemble import assemble

# E, J, Gn and Gg in eV, for a target of spin 3/2. The Doppler width is about 0.17 eV.
LEVELS = {
    "plain": [(12.0, 2, 3e-3, 0.08)],
    "doublet": [(20.0, 1, 2e-3, 0.08), (20.14, 2, 1e-3, 0.08)],
    "weak": [(16.0, 2, 4e-6, 0.08)],
}
PRIORS = {
    "plain": {"energy": "50 meV", "neutron": "20%", "capture": "20%"},
    "doublet": {"energy": "50 meV", "neutron": "30%", "capture": "10%"},
    "weak": {"energy": "150 meV", "neutron": "50%"},
}


def level_table(path, levels):
    rows = [f"{energy},0,{spin},{neutron},{capture}" for energy, spin, neutron, capture in levels]
    path.write_text("\n".join(["E_eV,l,J,Gn_eV,Gg_eV", *rows]))
    return str(path)


def with_data(deck, energies, values, noise):
    rows = np.column_stack([energies, values, np.full(len(values), noise)]).tolist()
    data = {"columns": ["energy_eV", "value", "uncertainty"], "rows": rows}
    return deck | {"experiments": {"foil": deck["experiments"]["foil"] | {"data": data}}}


def made_up(folder, kinds, seed, *, truth=None, noise=0.01, reach=None, points=120, **keys):
    """The deck, and the true values by name. Those that `truth` leaves out come from the prior.

    `reach` replaces the energies' prior uncertainty. The `keys` are the experiment's.
    """
    levels = [level for kind in kinds for level in LEVELS[kind]]
    ranges = {kind: [LEVELS[kind][0][0] - 1, LEVELS[kind][-1][0] + 1] for kind in kinds}
    foil = {
        "observable": "transmission",
        "thickness": 0.002,
        "temperature": "300 K",
        "resolution": {"flight_path": "25 m", "path_width": "3 cm", "time_fwhm": "20 ns"},
        "normalization": {"value": 1, "uncertainty": "0.2%"},
    }
    deck = {
        "model": {
            "type": "resolved",
            "target": "Au-197",
            "resonances": level_table(folder / "levels.csv", levels),
            "scattering_radius": "9 fm",
            "vary": [{"energy_range": ranges[kind], **PRIORS[kind]} for kind in kinds],
        },
        "experiments": {"foil": foil | keys},
    }
    for item in deck["model"]["vary"] if reach else ():
        item["energy"] = reach
    rng = np.random.default_rng(seed)
    energies = np.concatenate([np.linspace(*ranges[kind], points) for kind in kinds])
    design = study_of_deck(with_data(deck, energies, rng.random(len(energies)), noise)).design
    drawn = design.prior.values(rng.standard_normal((len(design.names), 1)))[:, 0]
    named = dict(zip(design.names, drawn.tolist(), strict=True)) | (truth or {})
    values = np.array([named[name] for name in design.names])
    exact = calculated(assemble(design.with_focus(design.model.focus.at(values))), values)
    return with_data(deck, np.sort(energies), rng.normal(exact, noise), noise), named
