"""Running a suite: its jobs, its workers and the files that record it."""
