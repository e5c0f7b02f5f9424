"""Other tools' conventions stop here: each module turns its files into pull maps in RAS mm, and back."""
