"""Hybrid search in Postgres: the user's own SELECTs, fused by the same stages that DuckDB runs."""
