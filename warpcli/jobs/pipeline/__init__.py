"""Read a YAML pipeline into steps."""
