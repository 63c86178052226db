"""`isoline completion`: the script that has a shell complete commands, options and paths."""

import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

_SHELLS: dict[str, type[ShellComplete]] = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, in ~/.bashrc:  eval "$(isoline completion bash)"
    zsh, in ~/.zshrc:    eval "$(isoline completion zsh)"
    fish, once:          isoline completion fish > ~/.config/fish/completions/isoline.fish
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "isoline", "_ISOLINE_COMPLETE").source())
