"""What every search shares: its budget, its best answer, its clock and its threads."""
