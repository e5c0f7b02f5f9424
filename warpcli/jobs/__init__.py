"""Batches and pipelines: both expand to a list of jobs, check it, and hand it to one runner."""
