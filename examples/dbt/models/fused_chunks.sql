{{ rrf_sql.rrf(ref('runs'), k=20, weights={'semantic': 1.5}, depth=5, top=4) }}
