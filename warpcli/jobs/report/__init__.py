"""The report of a run, as CSV, JSON or HTML."""
