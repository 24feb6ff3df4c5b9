import sys

from rrf_sql.cli.main import start

sys.exit(start())
