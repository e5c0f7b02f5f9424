"""From the text of `-t` to a chain of pull maps in RAS mm. No other package knows a tool's conventions."""
