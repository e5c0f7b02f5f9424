"""Find what is wrong with the order of a chain, and the list of `-t` that mends it."""
