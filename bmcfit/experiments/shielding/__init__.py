"""Thick samples: their self-shielding, as a function of the variables that solvers can afford."""
