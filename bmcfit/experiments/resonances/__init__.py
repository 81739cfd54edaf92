"""What a measurement makes of resolved resonances: Doppler broadening, and then its resolution.

The model runs at 0 K on panels that `panel_choice` lays around the levels, wherever the `focus`
says that they can lie. `broadened` writes an observable on panels of its own, with the operators
of `convolution` for the kernels in `doppler` and `resolution`. `reader` reads the deck's keys.
"""
