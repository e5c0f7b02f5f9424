"""Compute an output from an image, a grid and maps: lowering, tiles, windows and frames."""
