"""The problem of the highest likelihood, stated for outside solvers."""
