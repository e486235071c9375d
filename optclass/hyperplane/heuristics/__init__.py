"""The methods that find a good plane and prove nothing."""
