import json
import sys
from typing import Any

import click

from isoline.analyze.diff import diff as analysis
from isoline.analyze.documents import difference_document
from isoline.cli import inputs, options
from isoline.cli.analysis import Compiled, stop_if_unreadable
from isoline.cli.differences import as_markdown, as_text
from isoline.cli.main import InputError, gc_paused
from isoline.identity import Ref
from isoline.local.output.terminal import few, warn
from isoline.model.tables import Model


@click.command()
@click.argument("paths", metavar="OLD NEW", type=inputs.PATH, nargs=-1, required=True)
@options.gateway("Compare this Gateway alone.")
@inputs.base_options
@options.output("markdown")
def diff(paths: tuple[str, ...], gateway: Ref | None, output: str, **source: Any) -> None:
    """Say which requests get a different outcome, with an example of each.

    OLD and NEW are each a file, a folder or - for standard input. With --cluster both are laid over the
    cluster, and OLD may be left out. Exits with 1 if there is a difference.
    """
    if len(paths) != 2 and not (source["cluster"] and len(paths) == 1):
        raise click.UsageError("Give OLD and NEW, or --cluster and NEW.")
    if paths == ("-", "-"):
        raise click.UsageError("Only one of OLD and NEW can be standard input.")
    with gc_paused():
        base = inputs.read_base(**source)
        before, after = inputs.Input(base, paths[:-1]), inputs.Input(base, paths[-1:])
        deleted = before.from_files.keys() - after.from_files.keys()
        old = Compiled(before)
        new = Compiled(after, {ref: each for ref, each in after.resources.items() if ref not in deleted})
        stop_if_unreadable(before, after)
        _check_gateways(old.model, new.model, gateway)
        _warn_of_missing(old, new)
        others = {*old.others(), *new.others()}
        inputs.warn_of_other_classes(
            ref for ref in others if ref in deleted or before.resources.get(ref) != after.resources.get(ref)
        )
        differences = analysis.diff(old.model, new.model, base.edge, gateway)
    documents = [difference_document(each, old.sources, new.sources) for each in differences]
    if output == "json":
        click.echo(json.dumps({"differences": documents}, indent=2))
    elif documents:
        click.echo("\n".join(as_markdown(documents) if output == "markdown" else as_text(documents)))
    sys.exit(1 if documents else 0)


def _check_gateways(old: Model, new: Model, only: Ref | None) -> None:
    if only and not (old.proxies.get(only) or new.proxies.get(only)):
        raise InputError(f"{only} does not exist, is not ours or is not accepted")
    for former, name in analysis.renamed_gateways(old, new).items():
        warn(f"{name} is compared with {former}; in a cluster it would get an address of its own")


def _warn_of_missing(old: Compiled, new: Compiled) -> None:
    """Two missing backends both answer 500, so a change from one to the other would not show."""
    if missing := sorted({*old.missing_for_changes(new), *new.missing_for_changes(old)}):
        names = few([str(each) for each in missing])
        warn(f"objects that changed refer to {names}, which neither side has; a change may not show")
