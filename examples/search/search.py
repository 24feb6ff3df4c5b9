"""Hybrid search from an empty database. Usage: search.py CONNECTION_STRING TEXT"""

import csv
import sys
from pathlib import Path

import psycopg
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

from rrf_sql import Search

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers/all-MiniLM-L6-v2
TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MODEL), dim=384)
model = TextEmbedding(MODEL)


def embed(text):
    return str(next(iter(model.embed(text))).tolist())


connection_string, text = sys.argv[1:]
with psycopg.connect(connection_string) as con, Path(__file__).with_name("articles.tsv").open() as articles:
    con.execute("""
        CREATE EXTENSION IF NOT EXISTS vector;
        CREATE TABLE IF NOT EXISTS articles (
            id integer PRIMARY KEY, title text, body text, embedding vector(384),
            fts tsvector GENERATED ALWAYS AS (to_tsvector('english', title || ' ' || body)) STORED);
        CREATE INDEX IF NOT EXISTS articles_fts ON articles USING gin (fts);
        CREATE INDEX IF NOT EXISTS articles_embedding ON articles USING hnsw (embedding vector_cosine_ops)""")
    for number, row in enumerate(csv.DictReader(articles, delimiter="\t"), 1):
        values = (number, row["title"], row["body"], embed(f"{row['title']}. {row['body']}"))
        con.execute("INSERT INTO articles VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", values)

    # The same as: rrf-sql postgres --table articles --id id --tsvector fts --vector embedding --return title | psql
    con.execute(Search.hybrid("articles", "id", "fts", "embedding", returns=["title"]).sql())

    query = "SELECT rank, title, text_rank, vector_rank FROM hybrid_search(%s, %s::vector, top => 3)"
    for rank, title, text_rank, vector_rank in con.execute(query, (text, embed(text))):
        print(f"{rank}. {title} (text rank {text_rank or '-'}, vector rank {vector_rank or '-'})")
