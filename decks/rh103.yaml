# The 1.26 eV resonance of Rh-103, from the transmissions of three foils at GELINA.
#
#     bmcfit run rh103.yaml
#
# Each table cites its source. The priors, and any figure that is marked "ours", are rough choices
# for this example. The level's energy is on the data's own scale, whose uncertainty is left out:
# the 1 mm to which the flight path is known would add 0.23 meV.
title: Rh-103 at 1.26 eV

model:
  type: resolved
  target: Rh-103
  resonances: rh103-levels-brusegan2004.csv
  scattering_radius: 6.6 fm   # ours
  vary: {energy_range: [1 eV, 2 eV], energy: 10 meV, neutron: 10%, capture: 10%}

nuisance:                     # all ours
  temperature: {value: 320 K, uncertainty: 10 K}      # effective, for a metal at 20 C
  elastic_background: {value: 0 b, uncertainty: 1 b}  # for the radius and the distant levels
  Gn@-16.1: {value: 1.8 meV, uncertainty: 1.8 meV}    # the bound level, for the thermal values

unrecognized: auto            # the stated uncertainties alone leave a chi-square of 1.3 a point
experiments:
  thin: &foil
    observable: transmission
    data: rh103-transmission-kim2019-0.075mm.csv
    uncertainty: statistical
    correlated: [background]
    normalization: {value: 1, uncertainty: 0.25%}
    thickness: {value: 5.4987e-4, uncertainty: 0.1%}  # in atoms/b; each 0.1% is ours
    temperature: temperature
    resolution: {flight_path: 10.86 m, path_width: 3.7 cm, time_fwhm: 2 ns}  # 3.7 cm is ours
  medium:
    <<: *foil
    data: rh103-transmission-kim2019-0.15mm.csv
    thickness: {value: 1.0818e-3, uncertainty: 0.1%}
  thick:
    <<: *foil
    data: rh103-transmission-kim2019-0.75mm.csv
    thickness: {value: 5.3766e-3, uncertainty: 0.1%}

predict:
  reactions: [total, capture]
  temperature: 293.6 K
  groups: [0.5 eV, 1 eV, 2 eV, 4 eV]
  thermal: true
  resonance_integral: {to: 4 eV}
