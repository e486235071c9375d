"""The methods that find good prototypes and prove nothing."""
