"""Grids, and the maps between them. A matrix named `a_from_b` takes points of b to a."""
