"""Warp pictures and volumes by any tool's transforms."""

__version__ = "0.1.0"
