"""The files that `points` moves: tables, markups, surfaces and tractograms. A module for each kind."""
