"""From links and grids to samples: binding, lowering, inversion, tiles and frames."""
