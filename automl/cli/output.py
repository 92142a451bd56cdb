"""Terminal output and exit statuses. Text from the user's data is never interpreted as markup or escape sequences."""

import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame
    from rich.table import Table

CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all control characters but tab and newline
UNWRAPPED_WIDTH = 10_000  # the console width for output to a file or a pipe


class ExitStatus(IntEnum):
    """The exit statuses of the commands. Status 2 is omitted, since Typer uses it for a usage error."""

    ERROR = 1
    DATA_PROBLEM = 3  # drift, or rows without a prediction
    NO_GAIN = 4
    FALLBACK = 5


def print_message(heading: str, message: object) -> None:
    """Print `heading` and `message` to stderr."""
    print(f"{heading}: {_escape_control_characters(message)}", file=sys.stderr)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Print each pair of a label and a value on one line, with the values aligned."""
    from rich.table import Column, Table

    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for field in fields:
        table.add_row(*map(_escape_control_characters, field))
    _print_table(table)


def print_frame(frame: DataFrame) -> None:
    from rich.table import Column, Table

    columns = [Column(_escape_control_characters(name), overflow="fold") for name in frame.columns]
    table = Table(*columns, box=None, pad_edge=False)
    for row in frame.itertuples(index=False):
        table.add_row(*map(_format_cell, row))
    _print_table(table)


def _print_table(table: Table) -> None:
    from rich.console import Console

    width = None if sys.stdout.isatty() else UNWRAPPED_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _format_cell(value: object) -> str:
    if value is None or value != value:  # NaN and NaT differ from themselves
        return ""
    return f"{value:.5g}" if isinstance(value, float) else _escape_control_characters(value)


def _escape_control_characters(value: object) -> str:
    return CONTROL_CHARACTER_PATTERN.sub(lambda match: repr(match[0])[1:-1], str(value))
