"""Fuse a Spark table. The SQL is a plain string, so a job can keep it and do without this package."""

from pyspark.sql import SparkSession

from rrf_sql import Fusion

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.sql("""
    SELECT * FROM VALUES ('shop', 'kettle', 'keyword', 'steel', 1), ('shop', 'kettle', 'keyword', 'copper', 2),
      ('shop', 'kettle', 'semantic', 'copper', 1) AS t(tenant, query, retriever, sku, position)
""").createOrReplaceTempView("hits")

columns = "query_id=tenant,query_id=query,list_id=retriever,doc_id=sku,rank=position"
spark.sql(Fusion(weights={"semantic": 2}, top=10).sql("hits", dialect="spark", columns=columns)).show()
