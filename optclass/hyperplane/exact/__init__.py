"""The methods that prove a plane best."""
