"""What a deck's stated uncertainties leave out, and the verdict on whether the data bear them out.

There are three such terms: the resonance scatter, an experiment's unrecognized uncertainties, and
the defect of the model. All are normal, and in proportion to the calculated values of the best
fit, so they are integrated out of the likelihood in closed form.
"""
