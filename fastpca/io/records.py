"""The types in which `schema` is declared, and conversion between objects and checked records."""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

TYPE_KEY = "$type"
_OUTPUT_CONFIG = "_sklearn_output_config"  # set by scikit-learn's `set_output`
_INCREMENTAL_STATE = "_stream"


class SchemaError(ValueError):
    """An object or a record does not match its schema."""


class Record(dict[str, Any]):
    """Values by declared key. It is stored as a JSON object, unlike a user's dict."""


def check_keys(record: Any, expected_keys: Collection[str], name: str) -> None:
    if not isinstance(record, dict):
        raise SchemaError(f"{name} is a {type(record).__name__}, not a record")
    if unknown := sorted(record.keys() - set(expected_keys)):
        raise SchemaError(f"{name} has unknown keys {unknown}")
    if missing := sorted(set(expected_keys) - record.keys()):
        raise SchemaError(f"{name} lacks the keys {missing}")


@dataclass(frozen=True)
class ValueType:
    """The values that a key may have.

    Attributes
    ----------
    dims : tuple of str or None
        Names for the value's sizes. All sizes with one name must be equal within a record.
    item_keys : dict, optional
        For an attribute that is a tuple: the key and type under which each item is stored.
    """

    description: str
    accepts: Callable[[Any], bool]
    dims: tuple[str | None, ...] = ()
    get_shape: Callable[[Any], tuple[int, ...]] = lambda value: value.shape
    item_keys: "dict[str, ValueType] | None" = None

    def __or__(self, other: "ValueType") -> "ValueType":
        """Accept the values of `other` too. The dims and item keys are those of `self`."""
        return replace(
            self,
            description=f"{self.description} or {other.description}",
            accepts=lambda value: self.accepts(value) or other.accepts(value),
        )

    def check_value(self, value: Any, name: str, sizes: dict[str, int]) -> None:
        if not self.accepts(value):
            raise SchemaError(f"{name} must be {self.description}, not a {type(value).__name__}")
        if value is None or not self.dims:
            return
        shape = self.get_shape(value)
        if len(shape) != len(self.dims):
            raise SchemaError(f"{name} has shape {shape}, but needs {len(self.dims)} dimension(s)")
        for dim, size in zip(self.dims, shape, strict=True):
            if dim is not None and sizes.setdefault(dim, size) != size:
                raise SchemaError(f"{name} has {size} {dim}, but other keys have {sizes[dim]}")

    def export_value(self, value: Any, name: str, sizes: dict[str, int]) -> Any:
        self.check_value(value, name, sizes)
        if self.item_keys is None or type(value) is not tuple:
            return value
        items = zip(self.item_keys.items(), value, strict=True)
        return Record(
            {
                key: item_type.export_value(item, f"{name}.{key}", sizes)
                for (key, item_type), item in items
            }
        )

    def import_value(self, value: Any, name: str, sizes: dict[str, int]) -> Any:
        if self.item_keys is not None and type(value) in (Record, tuple):
            check_keys(value, self.item_keys, name)
            value = tuple(
                item_type.import_value(value[key], f"{name}.{key}", sizes)
                for key, item_type in self.item_keys.items()
            )
        self.check_value(value, name, sizes)
        return value


class Attribute(NamedTuple):
    """Where an object keeps the value of a key."""

    name: str
    value_type: ValueType
    may_be_absent: bool = False  # then None is stored, and loading does not set the attribute


Keys = Mapping[str, Attribute]


def _export_keys(keys: Keys, attributes: Mapping[str, Any], tag: str) -> Record:
    record = Record()
    sizes: dict[str, int] = {}
    for key, (name, value_type, may_be_absent) in keys.items():
        value = attributes.get(name)
        is_absent = may_be_absent and value is None
        record[key] = None if is_absent else value_type.export_value(value, f"{tag}.{key}", sizes)
    return record


def _import_keys(keys: Keys, record: Record, tag: str) -> dict[str, Any]:
    check_keys(record, keys, tag)
    sizes: dict[str, int] = {}
    return {
        name: value_type.import_value(record[key], f"{tag}.{key}", sizes)
        for key, (name, value_type, may_be_absent) in keys.items()
        if not (may_be_absent and record[key] is None)
    }


def _is_user_attribute(model: Any, name: str) -> bool:
    """Whether `name` is free for a user's own metadata, such as ``model.description``."""
    is_reserved = name.startswith("_") or name.endswith("_") or hasattr(type(model), name)
    return not is_reserved and name not in getattr(model, "__dataclass_fields__", ())


@dataclass(frozen=True)
class Schema:
    """A component, whose constructor takes its attributes. Its record has the `keys` directly."""

    tag: str
    class_path: str  # "module:name", which is imported on first use
    keys: Keys

    def get_class(self) -> type:
        return pkgutil.resolve_name(self.class_path)

    @property
    def class_name(self) -> str:
        return self.class_path.partition(":")[2]

    def describes(self, value: Any) -> bool:
        """Whether the value has exactly this class. The name is compared first to avoid imports."""
        return type(value).__name__ == self.class_name and type(value) is self.get_class()

    def _check_declared(self, attribute_names: Collection[str], other_names: set[str]) -> None:
        declared = {attribute.name for attribute in self.keys.values()} | other_names
        if undeclared := sorted(set(attribute_names) - declared):
            raise SchemaError(
                f"{self.class_name} has the attributes {undeclared}, which the schema "
                "in fastpca.io.schema does not declare. Delete them from the object first"
            )

    def export_record(self, component: Any, /) -> Record:
        attributes = component._asdict() if hasattr(component, "_asdict") else vars(component)
        self._check_declared(attributes, set())
        return Record({TYPE_KEY: self.tag, **_export_keys(self.keys, attributes, self.tag)})

    def build_object(self, record: Record) -> Any:
        content = Record({key: value for key, value in record.items() if key != TYPE_KEY})
        return self.get_class()(**_import_keys(self.keys, content, self.tag))


@dataclass(frozen=True)
class ModelSchema(Schema):
    """A model. Its record has the `keys` under "state", which is None before a fit.

    Attributes
    ----------
    unsaved : tuple of str
        Attributes that a loaded model does not need.
    incremental_state : ValueType, optional
        For a model with `partial_fit`, which has this before it has any "state".
    """

    parameters: tuple[str, ...] = ()
    unsaved: tuple[str, ...] = ()
    incremental_state: ValueType | None = None

    def export_record(self, model: Any, /) -> Record:
        attributes = model._state()
        incremental_names = [] if self.incremental_state is None else [_INCREMENTAL_STATE]
        user_attributes = {
            name: value for name, value in attributes.items() if _is_user_attribute(model, name)
        }
        self._check_declared(
            attributes,
            {*self.parameters, *self.unsaved, *incremental_names, *user_attributes, _OUTPUT_CONFIG},
        )
        is_fitted = "n_components_" in attributes
        record = Record(
            {TYPE_KEY: self.tag},
            parameters=Record({name: attributes[name] for name in self.parameters}),
            user_attributes=user_attributes,
            output_container=attributes.get(_OUTPUT_CONFIG, {}).get("transform"),
            state=_export_keys(self.keys, attributes, self.tag) if is_fitted else None,
        )
        if self.incremental_state is not None:
            record["incremental_state"] = attributes.get(_INCREMENTAL_STATE)
        return record

    def build_object(self, record: Record) -> Any:
        sections = [TYPE_KEY, "parameters", "user_attributes", "output_container", "state"]
        if self.incremental_state is not None:
            sections.append("incremental_state")
        check_keys(record, sections, self.tag)
        check_keys(record["parameters"], self.parameters, f"{self.tag}.parameters")
        for name, value in record["parameters"].items():
            if isinstance(value, Record):
                raise SchemaError(f"{self.tag}.parameters.{name} lacks the key {TYPE_KEY!r}")
        model = self.get_class()(**record["parameters"])
        for name, value in record["user_attributes"].items():
            if not _is_user_attribute(model, name):
                raise SchemaError(f"{self.tag}.user_attributes has the reserved name {name!r}")
            setattr(model, name, value)
        if (container := record["output_container"]) is not None:
            if not isinstance(container, str):
                raise SchemaError(f"{self.tag}.output_container must be text or None")
            setattr(model, _OUTPUT_CONFIG, {"transform": container})
        if self.incremental_state is not None and record["incremental_state"] is not None:
            name = f"{self.tag}.incremental_state"
            self.incremental_state.check_value(record["incremental_state"], name, {})
            model._set_stream(record["incremental_state"])
        if record["state"] is not None:
            vars(model).update(_import_keys(self.keys, record["state"], self.tag))
        return model
