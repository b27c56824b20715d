"""The latitude or longitude of a field, for callers that need only one."""

from typing import Any

from fastpca.containers.cf.coordinates import find_location, is_coordinate

__all__ = ["find", "is_coordinate"]


def find(kind: str, coords: Any) -> Any:
    """Return the "latitude" or "longitude" as a Variable of float64 degrees, or None."""
    return getattr(find_location(coords), kind)
