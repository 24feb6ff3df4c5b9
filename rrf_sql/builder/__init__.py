"""Builds SQL text. Nothing in this package connects to an engine."""
