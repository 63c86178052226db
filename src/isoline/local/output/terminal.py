"""Text on its way to a terminal."""

import click


def printable(text: str) -> str:
    """Escape control characters, with which a manifest could move the terminal's cursor."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def few(names: list[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + f" and {len(names) - shown} more" * (len(names) > shown)


def warn(message: str) -> None:
    click.echo(f"{click.style('warning', fg='yellow', bold=True)}: {printable(message)}", err=True)
