"""Multiple scattering in a disc, by a deterministic solution of the transport equation.

`modes` holds the functions of place and direction in which that is solved. `flights` gives their
coupling by a flight, and `transfer` their coupling by a collision. `transport` sums the orders of
scattering, and `disc_yield` chooses the discretisation and writes the yield as a formula.
"""
