"""Pictures of a result, to be checked by eye."""
