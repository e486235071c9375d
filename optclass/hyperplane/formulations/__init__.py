"""The problem of the best plane, stated for outside solvers."""
