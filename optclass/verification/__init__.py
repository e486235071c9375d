"""Checking a fitted model against its training rows."""

from optclass.verification.verdict import Verification, verify

__all__ = ["Verification", "verify"]
