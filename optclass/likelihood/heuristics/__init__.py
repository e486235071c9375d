"""The methods that find a high likelihood and prove nothing."""
