"""A first deck that fits the single resonances of a tape's resolved range."""
