"""What the ``checks`` module of each family is built from."""
