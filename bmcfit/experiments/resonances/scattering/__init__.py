"""Multiple scattering in a disc, by a deterministic solution of the transport equation.

`modes` holds the functions of place and direction in which that is solved. `flights` gives their
coupling by a flight, `transfer` their coupling by a collision, and `transport` sums the orders of
scattering. `reference` solves that in full at the focus. For other values of the variables,
`reduction` keeps a small part of it, and `motion` follows the nuclei that resonances select.
`disc_yield` puts these together as a formula, so start there.
"""
