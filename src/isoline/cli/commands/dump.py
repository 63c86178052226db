"""`isoline dump`: what a Gateway's Envoys are sent."""

import json
from typing import Any

import click
import yaml

from isoline.cli import inputs, options
from isoline.cli.analysis import stop_if_unreadable
from isoline.cli.main import InputError, gc_paused
from isoline.identity import Ref
from isoline.pipeline import Pipeline
from isoline.render import dump as rendering


@click.command()
@inputs.optional_paths_argument
@options.gateway("Dump this Gateway alone.")
@click.option("--host", metavar="NAME", help="Only the routes and backends that this hostname can reach.")
@inputs.base_options
@options.output()
def dump(paths: tuple[str, ...], gateway: Ref | None, host: str | None, output: str, **source: Any) -> None:
    """Print each Gateway's Envoy configuration, with secrets removed.

    PATH is a file, a folder or - for standard input.
    """
    with gc_paused():
        given = inputs.Input(inputs.read_base(**source), paths)
        given.print_file_errors()
        stop_if_unreadable(given)
        pipeline = Pipeline(given.base.settings, inputs.render_settings(given.base.config))
        updates = pipeline.apply(given.resources).updates
    inputs.warn_of_other_classes(ref for ref in given.from_files if pipeline.model.reports.get(ref) is None)
    served = {ref: update for ref, update in sorted(updates.items()) if update.exists}
    if gateway and gateway not in served:
        others = f" These are: {', '.join(map(str, served))}." if served else ""
        raise InputError(f"{gateway} is not served; `isoline check` may say why.{others}")
    if not served:
        raise InputError("No Gateway is served; `isoline check` may say why.")
    proxies = [
        {"gateway": f"{ref.namespace}/{ref.name}", **rendering.dump(update, host and host.lower())}
        for ref, update in served.items()
        if gateway in (None, ref)
    ]
    document = {"proxies": proxies}
    if output == "json":
        click.echo(json.dumps(document, indent=2))
    else:
        click.echo(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False), nl=False)
