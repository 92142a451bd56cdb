"""Declarations of the state that a model file stores for each fitted class, under keys that survive renaming."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StoredType:
    """The state that instances of one class need to predict."""

    name: str
    version: int
    python_class: type
    attributes: Mapping[str, str]  # the attribute name for each stored key

    def get_state(self, instance: object) -> dict[str, Any]:
        return {key: getattr(instance, attribute) for key, attribute in self.attributes.items()}

    def set_state(self, instance: object, state: Mapping[str, Any]) -> None:
        """Set the attributes of `instance`. Raise `ValueError` unless `state` has exactly the declared keys."""
        check_keys(state, self.attributes, f"the state of {self.name!r}")
        vars(instance).update({attribute: state[key] for key, attribute in self.attributes.items()})


TYPES_BY_NAME: dict[str, StoredType] = {}
TYPES_BY_CLASS: dict[type, StoredType] = {}


def stored_as[Class: type](
    type_name: str, /, *keys: str, version: int = 1, **attributes: str
) -> Callable[[Class], Class]:
    """Declare the stored form of a class, which includes that of its nearest declared base class.

    Each of `keys` is stored from the attribute of that name; `attributes` maps other keys to their attributes. Keys
    are part of the file format, and attributes are not. Increment `version` if the meaning of the state changes.
    """

    def register_class(python_class: Class) -> Class:
        inherited_attributes = (
            TYPES_BY_CLASS[base].attributes for base in python_class.__mro__ if base in TYPES_BY_CLASS
        )
        all_attributes = {**next(inherited_attributes, {}), **{key: key for key in keys}, **attributes}
        stored_type = StoredType(type_name, version, python_class, all_attributes)
        TYPES_BY_NAME[type_name] = TYPES_BY_CLASS[python_class] = stored_type
        return python_class

    return register_class


def check_keys(actual: Mapping[str, Any], expected: Mapping[str, Any], description: str) -> None:
    """Raise `ValueError` unless `actual` has exactly the keys of `expected`."""
    if missing_keys := expected.keys() - actual.keys():
        raise ValueError(f"{description} lacks the keys {sorted(missing_keys)}")
    if unknown_keys := actual.keys() - expected.keys():
        raise ValueError(f"{description} has the unknown keys {sorted(unknown_keys)}")
