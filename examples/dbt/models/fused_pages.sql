{{ rrf_sql.rrf(ref('runs'), weight=none, chunks=ref('chunks'), chunk_doc_id='page') }}
