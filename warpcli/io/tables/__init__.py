"""Tables of numbers: points, sparse voxels and gradient directions."""
