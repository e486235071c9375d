"""Figures, one module for each family of methods. Every function takes and returns a matplotlib ``ax``."""
