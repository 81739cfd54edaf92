# U-235 from 6 to 44 keV: total and fission cross sections, and the ratio of capture to fission.
#
#     bmcfit run u235.yaml
#
# Each table cites its source. The priors, the fission channels, and any uncertainty that is marked
# "ours", are rough choices for this example.
title: U-235 total, fission and alpha, 6-44 keV

model:
  type: urr
  target: U-235
  max_l: 1
  levels: [[0.077 keV, 1/2+], [13.0 keV, 3/2+]]
  # One lumped channel for each compound state. States may share a width by naming it.
  fission:
    - {spin_parity: 3-, width: Gf_s, dof: 2}
    - {spin_parity: 4-, width: Gf_s, dof: 2}
    - {spin_parity: 2+, width: Gf_p, dof: 2}
    - {spin_parity: 3+, width: Gf_p, dof: 2}
    - {spin_parity: 4+, width: Gf_p, dof: 2}
    - {spin_parity: 5+, width: Gf_p, dof: 2}
  resonance_scatter: true     # a bin holds too few resonances to reach the smooth average
  defect: auto                # the model is approximate: learn by how much

parameters:
  S0: {value: 1.0e-4, uncertainty: 10%}
  S1: {value: 1.8e-4, uncertainty: 20%}
  scattering_radius: {value: 9.6 fm, uncertainty: 0.2 fm}
  Gf_s: {distribution: lognormal, value: 200 meV, uncertainty: 50%}
  Gf_p: {distribution: lognormal, value: 200 meV, uncertainty: 50%}
  D0: 0.45 eV

# The data see only the ratio of the radiation and fission widths, so this one is marginalised.
nuisance:
  Gg0: {value: 38 meV, uncertainty: 5%}

unrecognized: auto            # learn the errors that the authors did not state
experiments:
  uttley:
    observable: total
    data: u235-total-uttley1966.csv
    normalization: {value: 1, uncertainty: 1%}     # ours
  wasson:
    observable: fission
    data: u235-fission-wasson1982.csv
    normalization: {value: 1, uncertainty: 2.4%}
    # Our reading of the shape uncertainty: a tilt, of 1.5% over a factor e in energy.
    normalization_shape: {type: log, reference: 15 keV, amplitude: {value: 0, uncertainty: 0.015}}
  corvi:
    observable: ratio
    numerator: capture
    denominator: fission
    data: u235-alpha-corvi1983.csv
    normalization: {value: 1, uncertainty: 6.1%}   # with 1% from the fission efficiency

predict:
  reactions: [total, fission, capture]
  groups: [6 keV, 10 keV, 20 keV, 44 keV]
  weight: 1/E
