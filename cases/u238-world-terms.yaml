# The seventeen sets, with the three terms for what a deck does not state. The widths are from the
# EXFOR entries that the tables cite, unless they are marked "ours".
extends: u238-world.yaml
title: U-238, world data, 10-200 keV, with unstated errors
model: {resonance_scatter: true, defect: auto}
unrecognized: auto
experiments:
  poenitz: {energy_width: 11%}          # the median of its resolutions, which are from 8 to 14%
  kononov: {energy_width: 2 keV}        # its bins up to 40 keV; the rest are 3 or 4 keV wide
  uttley: {energy_width: 10 keV}        # its energies plus and minus its resolution
  uttley-ends: {energy_width: 10 keV}
  whalen: {energy_width: 4 keV}         # its source has a spread of 2 keV either way
  hien: {energy_width: 5%}              # ours: the entry gives no width for its filtered beams
  ullmann: {energy_width: 4.8%}         # ours: the spacing of its points
  poenitz-c: {energy_width: 4 keV}      # its resolution at 20 keV, and its spacing up to 80 keV
  inelastic: {energy_width: 2 keV}      # ours: about the width of a window in their iron filters
