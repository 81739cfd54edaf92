"""Made-up evaluations with resolved resonances in each formalism, and fits that start from them."""

import json

import numpy as np
from endf_cases import TOP, cross_section, points_table, write_template
from example_study import command
from njoy_runs import process
from resolved_cases import calculated, points_at, study_of_deck

from bmcfit.experiments.assemble import assemble

AWR, SPIN, RADIUS, HIGH = 236.0058, 1.0, 0.94, 300.0
THRESHOLD = 60.0
MT = {"total": 1, "elastic": 2, "fission": 18, "capture": 102}
GROUPS = [2.0, 9.0, 16.0, 28.0, 50.0]
LEVELS = [
    # l, J, E, Γn, Γγ and two fission widths
    (0, 1.5, -4.0, 0.002, 0.04, 0.05, 0.01),
    (0, 0.5, 6.1234567, 0.003, 0.045, -0.06, 0.02),
    (0, 1.5, 12.0, 0.008, 0.05, 0.03, -0.04),
    (0, 1.5, 21.0, 0.012, 0.06, -0.08, 0.01),
    (0, 0.5, 90.0, 0.03, 0.05, 0.1, 0.05),
    (1, 1.5, 35.0, 0.001, 0.05, 0.02, 0.0),
    (1, -1.5, 150.0, 0.004, 0.06, 0.03, 0.0),
    (2, 2.5, 200.0, 0.002, 0.05, 0.01, 0.0),
    (3, 3.5, 250.0, 1e-6, 0.05, 0.02, 0.0),
]


def columns(lrf, levels):
    """As a list of MF2 or MF32 has them, for any LRF but 7."""
    _, spin, energy, neutron, capture, first, second = np.array(levels).T
    found = {"ER": energy, "AJ": spin if lrf == 3 else abs(spin), "GN": neutron, "GG": capture}
    found |= {"GFA": first, "GFB": second, "GF": abs(first), "GT": neutron + capture + abs(first)}
    return {key: each.tolist() for key, each in found.items()}


def _by_wave(lrf):
    lists = []
    for wave in range(4):
        own = [level for level in LEVELS if level[0] == wave]
        head = {"AWRI": AWR, "APL": 0.0, "QX": 0.0, "LRX": 0, "L": wave, "NRS": len(own)}
        lists.append(head | columns(lrf, own))
    return {"SPI": SPIN, "AP": RADIUS, "NLS": 4, "LAD": 0, "NLSC": 4, "l_group": lists}


def _by_spin(third):
    """Each group has capture, an elastic channel and two more: of the `third` MT, or elastic.

    RECONR cannot take both fission and inelastic scattering.
    """
    is_neutron = third == 51
    pairs = {
        "MT": [102, 2, third],
        "MA": [0, 1, is_neutron],
        "MB": [AWR + 1, AWR, is_neutron * AWR],
    }
    pairs |= {"IA": [1, 0.5, is_neutron / 2], "IB": [0, SPIN, is_neutron], "ZB": [92, 92, 0]}
    pairs |= {"Q": [0, 0, -is_neutron * THRESHOLD * AWR / (AWR + 1)]}
    pairs |= {"PNT": [-1, 1, 2 * is_neutron - 1]} | dict.fromkeys(
        ("ZA", "SHF", "PA", "PB"), [0] * 3
    )
    lists = []
    for wave, spin in ((0, 0.5), (0, 1.5), (1, 1.5), (2, 2.5), (3, 3.5)):
        own = np.array([level[2:] for level in LEVELS if (level[0], abs(level[1])) == (wave, spin)])
        energy, neutron, capture, first, second = own.T
        order = [1, 2, 2, 3] if wave == 1 else [1, 2, 3, 3]
        widths = [capture, neutron, *([-neutron / 2, first] if wave == 1 else [first, second])]
        has_radius = np.isin(order, (2, 2 + is_neutron))
        group = {"AJ": spin, "PJ": 0.0, "KBK": 0, "KPS": 0, "NCH": 4, "NRS": len(own), "PPI": order}
        group |= {"L": [wave * (pair == 2) for pair in order], "SCH": [0, min(spin, 1.5), 0.5, 0.5]}
        group |= {"APE": (RADIUS * has_radius).tolist(), "APT": (0.9 * has_radius).tolist()}
        lists.append(
            group | {"BND": [0] * 4, "ER": energy.tolist(), "GAM": np.array(widths).tolist()}
        )
    pairs = {key: [*map(float, each)] for key, each in pairs.items()}
    return pairs | {"IFG": 0, "KRM": 3, "NJS": len(lists), "KRL": 0, "NPP": 3, "j_group": lists}


def resolved_range(files, file=2):
    return files[file][151]["isotope"][0]["range"][0]


def write_tape(path, lrf, edit=lambda files: None, mf33=False, third=18):
    """With a fission background, one of elastic scattering that is log-log, and (n,α)."""

    def fill(files):
        head = {"EL": 1e-5, "EH": HIGH, "LRU": 1, "LRF": lrf, "NRO": 0, "NAPS": 0}
        own = head | (_by_spin(third) if lrf == 7 else _by_wave(lrf))
        files[2][151]["isotope"][0].update(NER=1, range=[own])
        files[3][2]["xstable"] = points_table((1e-5, 0.3), (HIGH, 0.1), (TOP, 3.0), law=5)
        files[3][18] = cross_section((1e-5, 0.2), (HIGH, 0.05), (TOP, 1.0), q_value=2e8)
        if third == 51:
            q_value = own["Q"][2]
            opened = cross_section((THRESHOLD, 0.0), (HIGH, 0.0), (TOP, 0.1), q_value=q_value)
            files[3][4] = files[3][51] = opened
            del files[3][18]
        files[1][451]["LFI"], files[1][452] = 1, {"LNU": 1, "NC": 1, "C": [2.5]}
        files[33] = files[33] if mf33 else {}
        edit(files)

    return write_template(path, fill)


def put_mf32(files, **fields):
    """With one range, whose other fields are those of MF2's."""
    own = resolved_range(files) | {"ISR": 0, "AWRI": AWR, "APL": 0.0, "QX": 0.0, "LRX": 0} | fields
    isotope = files[2][151]["isotope"][0] | {"range": [own]}
    files[32] = {151: {"NIS": 1, "isotope": [isotope]}}


def deck_on(tape, vary=None, **sections):
    model = {"type": "resolved", "endf": str(tape)} | ({"vary": vary} if vary else {})
    return {"model": model, "experiments": {}, **sections}


def curve(model, reaction, energies, temperature=0, parameters=None, **keys):
    """The cross section of a deck's `model`, with these fixed `parameters`."""
    experiment = {"observable": reaction, "data": points_at(list(map(float, energies)))}
    experiment |= {"temperature": f"{temperature} K", "resolution": "none", **keys}
    prefix = f"{next(iter(model['nuclides']))}." if "nuclides" in model else ""
    free = {f"{prefix}elastic_background": {"value": 0, "uncertainty": 1}}
    deck = {
        "model": model,
        "parameters": free | (parameters or {}),
        "experiments": {"a": experiment},
    }
    return calculated(assemble(study_of_deck(deck).design))


VARY = {"energy_range": [2, 50], "energy": "5 meV", "neutron": "10%", "capture": "10%"}


def fit(folder, model, name="fit", reactions=("total", "capture"), each=None, **sections):
    """Of noisy data from 2 to 50 eV, by GLS unless `sections` say otherwise. Gives the result."""
    centres = np.array([level[2] for level in LEVELS if 2 < level[2] < 50])
    near = centres[:, None] + np.linspace(-0.25, 0.25, 9)
    energies, rng = np.union1d(np.geomspace(2, 50, 25), near), np.random.default_rng(0)
    experiments = {}
    for reaction in reactions:
        sigma = curve(model, reaction, energies, 300, **(each or {}))
        rows = np.column_stack([energies, sigma * rng.normal(1, 0.02, len(sigma)), 0.02 * sigma])
        data = {"columns": ["energy_eV", "value_b", "uncertainty_b"], "rows": rows.tolist()}
        experiments[reaction] = {"observable": reaction, "data": data, "temperature": "300 K"}
        experiments[reaction] |= {"resolution": "none", **(each or {})}
        experiments[reaction]["normalization"] = {"value": 1, "uncertainty": "1%"}
    deck = {"model": model, "experiments": experiments}
    deck |= {"solver": {"method": "gls", "nuisance": "fit", "accept_misfit": True}} | sections
    return run(folder, deck, name)


def run(folder, deck, name="fit"):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(deck))
    command("run", path, "--quiet")
    return path.with_suffix(".h5")


def errorr(tape, folder, groups=GROUPS, top=2 * HIGH):
    """NJOY's results, and which of its groups these are. ERRORR needs the whole range covered."""
    bounds = np.union1d(groups, [1e-5, top])
    first = int(bounds.searchsorted(groups[0]))
    return process(tape, folder, bounds.tolist()), slice(first, first + len(groups) - 1)


def group_stds(processed, own, reactions):
    """In barn, reaction after reaction."""
    stds = (np.sqrt(np.diag(processed.covariance([MT[each]])))[own] for each in reactions)
    return np.concatenate([*stds])


def made_up_covariance(lrf, count=4):
    """Of E, Γn, Γγ and Γf of the first levels: their values, and a matrix with correlations."""
    given = columns(lrf, LEVELS[:count])
    keys = ("ER", "GN", "GG", "GFA" if lrf == 3 else "GF")
    values = np.array([given[key] for key in keys]).T
    stds = (abs(values) * [1e-3, 0.05, 0.08, 0.1]).ravel()
    factor = np.random.default_rng(1).normal(size=(len(stds), 6))
    correlation = factor @ factor.T + 2 * np.eye(len(stds))
    scale = stds / np.sqrt(np.diag(correlation))
    return given, correlation * np.outer(scale, scale)


def general_layout(lrf, covariance=None, **fields):
    """An edit that gives a tape `made_up_covariance`, or another one, with LCOMP=1."""
    given, own = made_up_covariance(lrf)
    matrix = (own if covariance is None else covariance).tolist()
    block = given | {"MPAR": 4, "NRB": 4, "V": [row[i:] for i, row in enumerate(matrix)]}
    layout = {"LCOMP": 1, "NLS": 0, "NSRS": 1, "NLRS": 0, "sr_subsec": [block]}
    return lambda files: put_mf32(files, **layout | fields)
