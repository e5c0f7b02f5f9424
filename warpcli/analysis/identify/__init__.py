"""The search behind `warpcli identify`: list the ways to read a transform, score each, and rank them."""
