"""The methods that prove that no rule makes fewer errors."""
