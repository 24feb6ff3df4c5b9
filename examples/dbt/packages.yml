# In your own project:
#   - git: <the URL of this repository>
#     subdirectory: sql/dbt
packages:
  - local: ../../sql/dbt
