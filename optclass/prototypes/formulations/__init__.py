"""The selection of prototypes, stated for outside solvers."""
