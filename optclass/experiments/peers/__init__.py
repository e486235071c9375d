"""Other people's solvers and classifiers, as methods of a suite."""
