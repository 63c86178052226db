"""What the commands that read manifests have in common."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from isoline.api.decode import decode_json
from isoline.api.gateway.backends import Policy
from isoline.api.kinds import BY_KIND
from isoline.api.schema.resource import Resource
from isoline.cli import options
from isoline.cli.main import InputError
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.files.errors import ManifestError
from isoline.files.manifests import Changes, Manifests
from isoline.files.objects import Inspector
from isoline.identity import FieldPath, Ref
from isoline.local.output import diagnostics
from isoline.local.output.terminal import few, warn
from isoline.model.edge import Edge
from isoline.render.settings import RenderSettings

if TYPE_CHECKING:
    from isoline.config.keys import Config

IN_CLUSTER = "<cluster>"
_PROGRESS_FROM_BYTES = 1 << 20
_KINDS_WITH_A_CLASS = ("Gateway", "HTTPProxy", "Ingress")

PATH = click.Path(readable=False)
"""Only so that shells complete it. What cannot be read is reported with the other faults of the input."""

paths_argument = click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
optional_paths_argument = click.argument("paths", metavar="[PATH]...", type=PATH, nargs=-1)
cluster_option = click.option(
    "--cluster", is_flag=True, help="Read the live cluster, and lay the files over it. Nothing is written."
)
all_classes_option = click.option(
    "--all-classes", is_flag=True, help="Also take the objects whose class is another controller's."
)
echo_backends_option = click.option(
    "--echo-backends", is_flag=True, help="Stand in for absent Services, endpoints and TLS Secrets."
)


def base_options(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of `read_base`."""
    cluster = cluster_option, options.kubeconfig, options.context
    serving = options.config_file, options.ingress_class_names, options.root_namespaces
    for option in reversed((*cluster, echo_backends_option, all_classes_option, *serving)):
        command = option(command)
    return command


@dataclasses.dataclass(frozen=True)
class Base:
    """What the files are applied on top of: a cluster's objects, if any, and the compile settings."""

    config: "Config | None"
    settings: CompileSettings
    resources: dict[Ref, Resource] = dataclasses.field(default_factory=dict)
    documents: dict[Ref, bytes] = dataclasses.field(default_factory=dict)
    """The JSON that each resource was decoded from, and that of the workloads if they were asked for."""

    @property
    def edge(self) -> Edge:
        return render_settings(self.config).http


class Input:
    """Files applied on top of a base, as `kubectl apply` would do it."""

    def __init__(self, base: Base, paths: Sequence[str], inspect: Inspector | None = None) -> None:
        if not paths and base.settings.from_files:
            raise click.UsageError("Give a PATH, --cluster, or both.")
        self.base = base
        self.manifests = open_manifests(paths, inspect)
        self.from_files = {
            ref: _applied(each, base.resources.get(ref)) for ref, each in load(self.manifests).items() if each
        }
        self.resources = base.resources | self.from_files

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        """The file and line of a field. An object that is in no file is at line 0 of `IN_CLUSTER`."""
        return self.manifests.locate(ref, field) if ref in self.from_files else (IN_CLUSTER, 0)

    def print_file_errors(self) -> None:
        for error in self.manifests.errors:
            click.echo(diagnostics.of_file_error(error).styled(), err=True)


def _applied(resource: Resource, live: Resource | None) -> Resource:
    """An edited object keeps its creation time, which decides conflicts, and its status."""
    if live is None:
        return resource
    if isinstance(resource, Policy) and isinstance(live, Policy):
        resource = replace(resource, only_ancestors=live.only_ancestors)
    metadata = replace(
        resource.metadata, creation_timestamp=live.metadata.creation_timestamp, uid=live.metadata.uid
    )
    return replace(resource, metadata=metadata)


def read_base(
    cluster: bool,
    kubeconfig: Path | None,
    context: str | None,
    config_file: Path | None,
    all_classes: bool,
    echo_backends: bool = False,
    workloads: bool = False,
    **lists: tuple[str, ...],
) -> Base:
    if cluster and echo_backends:
        raise click.UsageError("--echo-backends is for files alone: it would hide what the cluster lacks.")
    if not cluster:
        if kubeconfig or context:
            raise click.UsageError(f"{'--kubeconfig' if kubeconfig else '--context'} needs --cluster.")
        config = read_config(config_file, **lists)
        settings = compile_settings(config, all_classes)
        if echo_backends:
            from isoline.local.stand_ins import OfflineStandIns

            settings = dataclasses.replace(settings, stand_ins=OfflineStandIns())
        # Like a Gateway with no class, a Service parent is ours unless a configuration file says otherwise.
        if config and config_file:
            settings = dataclasses.replace(settings, mesh=config.mesh.enabled, mesh_ipv6=config.mesh.ipv6)
        else:
            settings = dataclasses.replace(settings, proxyless=True, mesh=True, mesh_ipv6=True)
        return Base(config, settings)
    from isoline.cli.cluster import read_cluster
    from isoline.config.compiling import cluster_settings

    documents, config, namespace = read_cluster(kubeconfig, context, config_file, workloads, **lists)
    settings = dataclasses.replace(cluster_settings(config, namespace), all_classes=all_classes)
    resources = {
        ref: decode_json(BY_KIND[ref.kind], raw) for ref, raw in documents.items() if ref.kind in BY_KIND
    }
    return Base(config, settings, resources, documents)


def read_config(path: Path | None, **lists: tuple[str, ...]) -> "Config | None":
    """None if nothing is configured, so that most runs never load the code for it."""
    if path is None and not any(lists.values()):
        return None
    from isoline.config.file import ConfigError
    from isoline.config.keys import load_config

    try:
        config = load_config(path, None, None, **lists)
    except ConfigError as error:
        raise InputError(str(error)) from None
    for warning in config.warnings:
        warn(warning)
    return config


def compile_settings(config: "Config | None", all_classes: bool) -> CompileSettings:
    settings = CompileSettings()
    if config:
        from isoline.config import compiling

        settings = compiling.compile_settings(config.traffic, own_namespace="default")
        settings = dataclasses.replace(settings, proxyless=config.proxyless.enabled)
    return dataclasses.replace(settings, from_files=True, external_names=True, all_classes=all_classes)


def render_settings(config: "Config | None") -> RenderSettings:
    if config is None:
        return RenderSettings()
    from isoline.config import rendering

    return rendering.render_settings(config)


def warn_of_absent_extensions(config: "Config", objects: Objects) -> None:
    from isoline.config.compiling import named_extensions

    for key, ref in named_extensions(config.traffic):
        if objects.find(ref) is None:
            warn(f"{ref}, which {key} names, does not exist")


def warn_of_other_classes(unreported: Iterable[Ref]) -> None:
    """Warn about skipped objects, since silence would look like approval."""
    if refs := sorted(ref for ref in unreported if ref.kind in _KINDS_WITH_A_CLASS):
        names = few([str(each) for each in refs], shown=1)
        warn(f"passed over {names}, of another controller's class; see --all-classes")


def open_manifests(paths: Sequence[str], inspect: Inspector | None = None) -> Manifests:
    try:
        return Manifests(paths, inspect)
    except ManifestError as error:
        raise InputError(str(error)) from None


def load(manifests: Manifests) -> Changes:
    """Read all files, with a progress bar if they are large and standard error is a terminal."""
    with contextlib.ExitStack() as stack:
        bar = None

        def show(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and total >= _PROGRESS_FROM_BYTES:
                bar = stack.enter_context(click.progressbar(length=total, label="Reading", file=sys.stderr))
            if bar is not None and (done == total or done - bar.pos > total // 100):
                bar.update(done - bar.pos)

        return manifests.load(show if sys.stderr.isatty() else None)
