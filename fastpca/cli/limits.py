"""The option `--limit`, which applies to every command."""

from typing import Annotated

from typer import Context, Option

from fastpca import settings


def _parse_limit(text: str) -> tuple[str, float]:
    name, _, size = text.partition("=")
    settings.check_choice("The name in --limit", name, tuple(settings.DEFAULT_LIMITS))
    try:
        return name, int(size) if size.isdigit() else float(size)
    except ValueError:
        raise ValueError(f"--limit must be NAME=SIZE, such as {name}=1000, not {text!r}.") from None


def apply_limits(
    context: Context,
    limit: Annotated[
        list[str] | None,
        Option(help="Change a method's size limit. May be repeated.", metavar="NAME=SIZE"),
    ] = None,
) -> None:
    context.with_resource(settings.config(limits=dict(map(_parse_limit, limit or ()))))
