"""How unlike a row is to a prototype."""
