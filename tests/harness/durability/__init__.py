"""Failing stores and killed servers, and the audit of what they leave."""
