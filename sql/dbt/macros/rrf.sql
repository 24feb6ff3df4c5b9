{# Reciprocal rank fusion of a relation of ranked lists. docs/warehouses.md lists the arguments. #}
{% macro rrf(relation) %}
  {% if varargs %}{{ rrf_sql.refuse('name every argument but the relation, as in k=60') }}{% endif %}
  {{ return(rrf_sql.fuse(rrf_sql.prepare(relation, kwargs))) }}
{% endmacro %}

{# Fails on each row that rrf, given the same arguments, would raise on. #}
{% test valid_lists(model) %}
  {{ rrf_sql.check(rrf_sql.prepare(model, kwargs)) }}
{% endtest %}
