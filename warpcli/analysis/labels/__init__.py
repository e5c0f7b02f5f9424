"""Recognise label maps, and count their ids."""
