"""Which concepts made a bundle say what it said, measured by intervening on them."""
