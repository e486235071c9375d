"""Reading and checking what estimators are given: tables, labels and weights."""
