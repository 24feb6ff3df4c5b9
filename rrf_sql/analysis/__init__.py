"""Evaluating, tuning and exploring fusions."""
