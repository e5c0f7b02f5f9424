"""The command line: thin click commands, messages and progress."""
