"""What every optimizer shares: certificates, the search budget, errors, input checks and the solver door."""
