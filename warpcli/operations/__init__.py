"""The Python API: one file for each command, and what they share."""
