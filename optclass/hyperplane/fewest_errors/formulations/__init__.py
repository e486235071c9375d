"""The problem of the fewest errors, stated for outside solvers."""
