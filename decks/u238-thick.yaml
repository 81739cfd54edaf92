# U-238 from 4 to 120 keV: transmissions through seven thicknesses, as they were measured.
#
#     bmcfit run u238-thick.yaml
#
# The table cites its source. The priors, and any value that is marked "ours", are rough choices
# for this example.
title: U-238 transmissions of thick samples

model:
  type: urr
  target: U-238
  max_l: 2
  levels: [[44.916 keV, 2+], [148.38 keV, 4+]]
  resonance_scatter: true     # a bin holds too few resonances to reach the smooth average

parameters:
  S0: {value: 1.03e-4, uncertainty: 10%}
  S1: {value: 1.7e-4, uncertainty: 15%}
  S2: {distribution: lognormal, value: 1.5e-4, uncertainty: 50%}
  Rinf0: {value: -0.125, uncertainty: 0.03}
  Rinf1: {value: 0.1, uncertainty: 0.2}
  D0: {value: 20.3 eV, uncertainty: 5%}     # the self-shielding depends on the level spacing,
  Gg0: 23.6 meV                             # and a little on the radiation width

experiments:
  bokhovko:
    observable: transmission
    data: u238-transmission-bokhovko1988.csv
    temperature: 300 K                      # ours; with it, the self-shielding is computed
    thickness_scale: {value: 1, uncertainty: 0.3%}    # ours

predict:
  reactions: [total]
  energies: [5 keV, 10 keV, 30 keV, 100 keV]
