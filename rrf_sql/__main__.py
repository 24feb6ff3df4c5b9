import sys

from rrf_sql.cli.main import main

sys.exit(main())
