"""The export of a fit of resolved resonances.

`template` finds the material, and `extent` the energies that the fit speaks for. `evaluation` puts
values into MF2 and MF3. `level_covariance` writes MF32, and `interval_covariance` MF33, from the
cross sections of `integrals`. `description` says what was done, and `plan` puts these together.
"""
