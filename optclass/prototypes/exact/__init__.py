"""The search that proves a selection of prototypes best."""
