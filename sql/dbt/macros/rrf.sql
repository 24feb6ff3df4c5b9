{# Reciprocal rank fusion of a relation of ranked lists. docs/warehouses.md lists the arguments. #}
{% macro rrf(relation) %}
  {% if varargs %}{{ rrf_sql.refuse('name every argument but the relation, as in k=60') }}{% endif %}
  {% set p = rrf_sql.prepare(relation, kwargs) %}
  {{ return(rrf_sql['fuse_' ~ p.dialect](p)) }}
{% endmacro %}

{# Fails on each row that rrf, given the same arguments, would raise on. #}
{% test valid_lists(model) %}
  {% set p = rrf_sql.prepare(model, kwargs) %}
  {{ rrf_sql['check_' ~ p.dialect](p) }}
{% endtest %}
