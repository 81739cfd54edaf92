"""What `auto` does with several nuclides: Metropolis-within-Gibbs, one nuclide at a time.

The efficiency of importance sampling is a product over nuclides, and so falls exponentially with
their number. A chain that draws one nuclide anew, given the others, loses only that one's factor,
and runs only that nuclide's part of the model.

Read on in this order: `blocks` splits the variables, `transport` is a block's proposal, and
`chains` moves. `warm_up` trains the proposals, by `learning` and from the starts of `scouts`.
`sums` gathers the draws, `sampler` decides when to stop, and `evidence` gives p(y).
docs/several-nuclides.md has the same steps.
"""
