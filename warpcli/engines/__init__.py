"""The two engines, which move positions and interpolate arrays. They know nothing of files or options."""
