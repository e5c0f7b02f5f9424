"""Limits, set well above real use, past which a refusal is quick."""

MOST_JOBS = 2_000_000
# A pipeline with its aliases written out; then with its variables and defaults too; and one of its values.
MOST_PIPELINE_CHARACTERS = 1_000_000
MOST_EXPANDED_CHARACTERS = 10_000_000
MOST_VALUE_CHARACTERS = 20_000
# Of lists and mappings, of variables in variables, and of chains in chains.
DEEPEST_NESTING = 32
MOST_LINKS = 1_000
