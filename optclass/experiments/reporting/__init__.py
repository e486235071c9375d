"""From the runs of a suite to checked results, statistics and a report."""
