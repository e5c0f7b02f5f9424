"""`warpcli as`: other tools' own command lines. Each has a module whose `run` takes its arguments."""

TOOLS = {"antsApplyTransforms": "ants", "applywarp": "applywarp", "flirt": "flirt"}
"""Each program's module."""
