"""Maps that are not matrices: their inverses, their derivatives, and fields too large to hold."""
