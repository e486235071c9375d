"""What a folder of results holds: the manifest, the journal of runs, and the problem that each run solved."""
