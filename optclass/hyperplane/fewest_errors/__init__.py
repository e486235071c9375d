"""The linear rule on a few columns that gets the fewest rows wrong."""
