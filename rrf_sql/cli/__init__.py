"""The `rrf-sql` command."""
