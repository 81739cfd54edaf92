# U-238 from 10 to 200 keV: total, capture and inelastic data in one fit, and group cross sections
# with their covariance across reactions.
#
#     bmcfit run u238-evaluation.yaml
#
# Each table cites its source. The priors, and any uncertainty that is marked "ours", are rough
# choices for this example.
title: U-238 total, capture and inelastic, 10-200 keV

model:
  type: urr
  target: U-238
  max_l: 2
  levels: [[44.916 keV, 2+], [148.38 keV, 4+]]   # those that open below 200 keV
  resonance_scatter: true     # a bin holds too few resonances to reach the smooth average
  defect: auto                # the model is approximate: learn by how much

parameters:
  S0: {value: 1.03e-4, uncertainty: 8%}
  S1: {value: 1.8e-4, uncertainty: 15%}
  S2: {distribution: lognormal, value: 1.5e-4, uncertainty: 50%}
  Rinf0: {value: -0.12, uncertainty: 0.03}
  Rinf1: {value: 0.0, uncertainty: 0.2}
  Gg0: {value: 23.6 meV, uncertainty: 5%}    # radiation width for even l
  Gg1: {value: 23.6 meV, uncertainty: 15%}   # and for odd l
  D0: 20.3 eV                                # fixed, since only Gg/D0 matters

unrecognized: auto            # learn the errors that the authors did not state
experiments:
  poenitz:
    observable: total
    data: u238-total-poenitz1981.csv
    energy_width: 11%         # the median of its resolutions, which are from 8 to 14%
    normalization: {value: 1, uncertainty: 0.7%}   # ours
  bokhovko:
    observable: total
    data: u238-total-bokhovko1988.csv
    normalization: {value: 1, uncertainty: 1%}     # ours
  kim:
    observable: capture
    data: u238-capture-kim2016.csv
    uncertainty: statistical
    correlated: [Nc, Kc]      # each column becomes a nuisance parameter
  inelastic:
    observable: inelastic_1   # to the first level
    data: u238-inelastic.csv
    energy_width: 2 keV       # ours: about the width of a window in their iron filters

predict:
  reactions: [total, elastic, capture, inelastic]
  groups: [10 keV, 20 keV, 40 keV, 80 keV, 150 keV]
  weight: 1/E
