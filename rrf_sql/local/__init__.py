"""Runs the stages in DuckDB."""
