"""Fitted planes and trees of planes, whatever objective chose them."""
