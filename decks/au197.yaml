# Au-197 from 8 to 108 keV: total and capture cross sections, and the Maxwellian average at 30 keV.
#
#     bmcfit run au197.yaml
#
# Each table cites its source. The priors, and any uncertainty that is marked "ours", are rough
# choices for this example.
title: Au-197 total, capture and Maxwellian average

model:
  type: urr
  target: Au-197
  max_l: 2
  levels: [[77.351 keV, 1/2+], [268.786 keV, 3/2+], [278.99 keV, 5/2+]]
  resonance_scatter: true     # a bin holds too few resonances to reach the smooth average
  defect: auto                # the model is approximate: learn by how much

parameters:
  S0: {value: 1.90e-4, uncertainty: 0.12e-4}
  S1: {distribution: lognormal, value: 0.4e-4, uncertainty: 50%}
  scattering_radius: {value: 9.4 fm, uncertainty: 0.3 fm}
  Gg0: {value: 128 meV, uncertainty: 10%}
  Gg1: {distribution: lognormal, value: 128 meV, uncertainty: 50%}
  S2: {distribution: lognormal, value: 1.9e-4, uncertainty: 60%}
  D0: 15.5 eV

unrecognized: auto            # learn the errors that the authors did not state
experiments:
  sirakov:
    observable: total
    data: au197-total-sirakov2013.csv
    uncertainty: statistical
    correlated: [background, normalization, density]
  massimi:
    observable: capture
    data: au197-capture-massimi2014.csv
    uncertainty: statistical
    correlated: [background1, background2, background3]
    normalization: {value: 1, uncertainty: 1.1%}
  # C. Lederer et al., Phys. Rev. C 83, 034608 (2011), Table IV; EXFOR 23152003.
  lederer:
    observable: maxwellian
    reaction: capture
    data:
      columns: [kT_keV, cross_section_mb, uncertainty_mb]
      rows: [[30, 611, 22]]
    model_range: [5 keV, 350 keV]
    # Below that, a 1/v law that gives the 6.6% which they find from the resolved resonances.
    outside:
      energies: [50 eV, 5 keV]
      values: [21.5 b, 2.15 b]
      interpolation: log

predict:
  reactions: [total, capture]
  energies: [10 keV, 30 keV, 100 keV]
