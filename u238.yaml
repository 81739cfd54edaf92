# Written by `bmcfit init`. ASSUMED marks what no source gives: check it.
title: U-238 from 20 keV to 150 keV

model:
  type: urr
  resonance_scatter: true                   # a bin holds too few resonances to be smooth
  defect: auto                              # the model is approximate: learn by how much
  target: U-238                               # 0+, from NUBASE2020
  max_l: 2
  binding_energy: 4.8064 MeV                  # capture's Q value
  pairing_energy: 0.776 MeV                   # ASSUMED: 12/sqrt(A) MeV for each even Z or N
  levels:                                     # energies from the inelastic Q values
    - [44.916 keV, 2+]                        # spin and parity ASSUMED: a rotational band
    - [148.38 keV, 4+]                        # spin and parity ASSUMED: a rotational band

parameters:
  # Values are medians over the tape's range. Every uncertainty is ASSUMED.
  S0: {distribution: lognormal, value: 1e-4, uncertainty: 20%}
  S1: {distribution: lognormal, value: 1.7e-4, uncertainty: 40%}
  S2: {distribution: lognormal, value: 1e-4, uncertainty: 60%}  # ASSUMED: not on the tape
  scattering_radius: {value: 9.4 fm, uncertainty: 5%}
  Rinf1: {value: 0, uncertainty: 0.15}        # ASSUMED: not on any tape
  D0: 20.971 eV                               # fixed: cross sections see only width/D0
  Gg0: {distribution: lognormal, value: 23 meV, uncertainty: 15%}
  Gg1: {distribution: lognormal, value: 23 meV, uncertainty: 25%}

solver:
  method: bmc                               # exact; `--method gls` is a quick look
  nuisance: marginalize                     # with no second measurement, nothing should revise the systematics

predict:
  energies: [20 keV, 50 keV, 100 keV, 150 keV]
  reactions: [total, capture]

unrecognized: auto                          # learn the errors that the authors did not state
experiments:
  # A.Nonymous et al., (J,NSE,1,2,2026)
  nonymous_99999002:
    observable: total
    data: {exfor: "/tmp/pytest-of-root/pytest-229/popen-gw1/test_every_option_that_init_of0/f.x4", subentry: "99999002"}
    energy_range: [20 keV, 150 keV]
    uncertainty: {total: ERR-T, minus: 5%}    # ASSUMED: only a part of it is statistical
    normalization: {value: 1, uncertainty: 5%}  # ASSUMED: the rest of it
    energy_width: 5%                          # ASSUMED: what a point averages over
