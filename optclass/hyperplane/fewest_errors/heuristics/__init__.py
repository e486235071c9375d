"""The methods that find a rule with few errors and prove nothing."""
