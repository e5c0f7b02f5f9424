"""Expand steps into jobs, and check them before any work starts."""
