"""One package for each tool.

Its `__init__.py` holds the tool's record, which loads no numpy. The modules beside that read and write the
tool's files, and are imported when one is met.
"""
