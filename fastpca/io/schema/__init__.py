"""What the current format version stores for each model and component.

Tags and keys are part of the format: changing one needs a new version and a migration. Class
paths and attribute names are not, and change with the code.
"""

from typing import Any

from fastpca.io.records import Schema, SchemaError
from fastpca.io.schema.components import COMPONENT_SCHEMAS
from fastpca.io.schema.models import MODEL_SCHEMAS

SCHEMAS = (*COMPONENT_SCHEMAS, *MODEL_SCHEMAS)
_SCHEMAS_BY_TAG = {schema.tag: schema for schema in SCHEMAS}
_SCHEMAS_BY_CLASS_NAME = {schema.class_name: schema for schema in SCHEMAS}


def get_schema(tag: str) -> Schema:
    if tag not in _SCHEMAS_BY_TAG:
        raise SchemaError(f"unknown type {tag!r}")
    return _SCHEMAS_BY_TAG[tag]


def find_schema(value: Any) -> Schema | None:
    schema = _SCHEMAS_BY_CLASS_NAME.get(type(value).__name__)
    return schema if schema is not None and schema.describes(value) else None
