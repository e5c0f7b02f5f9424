"""Limits, set well above real use, past which a refusal is quick."""

MOST_JOBS = 2_000_000
