"""Reading a table from a file: its columns, its class, and what its cells mean."""
