"""Logistic regression, whose likelihood is concave and has methods of its own."""
