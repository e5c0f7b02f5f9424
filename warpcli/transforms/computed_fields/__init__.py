"""The options `velocity` and `resize`, which compute a field from the one that was given."""
