"""Refusing, before any work, a problem beyond the size limit of a superlinear method."""

from fastpca import settings


def get_limit(name: str) -> float:
    return settings.current().limits.get(name, settings.DEFAULT_LIMITS[name])


def require_within_limit(name: str, size: int, task: str, remedy: str) -> None:
    """`task` describes the work, and `remedy` how to make it smaller, in lower case."""
    limit = get_limit(name)
    if size > limit:
        raise ValueError(
            f"{task} exceeds the limit {name}={limit:,}: its size is {size:,}. Either {remedy}, or "
            f"raise the limit with fp.config(limits={{{name!r}: {size}}}) or with "
            f"'fastpca --limit {name}={size} COMMAND'."
        )


def require_iterative_components(count: int, task: str) -> None:
    require_within_limit("iterative_components", count, task, "ask for fewer components")
