"""Whether experiments agree, and how large the errors are that they do not state.

All of it works on the data linearised at the best fit, where every answer has a closed form.
"""
