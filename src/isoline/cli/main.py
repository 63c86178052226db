import contextlib
import gc
import importlib
import pkgutil
from collections.abc import Iterator

import click
from click.shell_completion import CompletionItem

from isoline.cli import commands

_COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector while long-lived objects are built, and have it skip them afterwards."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _LazyGroup(click.Group):
    """Imports only the command that runs: each lives in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with gc_paused():
            module = importlib.import_module(f"isoline.cli.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Names alone: their descriptions would import every command at each press of Tab."""
        names = [CompletionItem(name) for name in _COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="isoline")
def main() -> None:
    """A Kubernetes control plane for Envoy."""


class InputError(click.ClickException):
    """The arguments or the input cannot be used. Exit status 1 is reserved for the answer "no"."""

    exit_code = 2
