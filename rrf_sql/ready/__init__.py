"""The files under `sql/`, for people who never install the package. `python -m rrf_sql.ready sql` rewrites them."""
