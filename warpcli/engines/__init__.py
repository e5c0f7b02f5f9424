"""The two engines. They see numbers and arrays: never a file, a format or the spelling of an option."""
