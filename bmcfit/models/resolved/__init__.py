"""The `resolved` model: cross sections at 0 K from resonance parameters.

`reader`, `from_tape`, `from_table` and `vary` read the deck, and `nuclide` names the levels.
`reich_moore` and `breit_wigner` hold the formulas. `windows` sums the levels and integrates over
narrow ones, and `stage` puts the spin groups together. Broadening is in `experiments/resonances`.
"""
