"""The configuration file of `serve`, `run` and `check`. Every key is described in docs/configuration.md."""

import difflib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from isoline.api.isoline.parameters import ParametersSpec
from isoline.api.schema.declarations import Problem, ProblemKind
from isoline.api.schema.names import LABEL, SUBDOMAIN, ip_version
from isoline.api.schema.reading import record_reader
from isoline.config.file import ConfigError, ConfigFile
from isoline.config.traffic_keys import TOP_KEYS, TrafficKeys, read_traffic_keys
from isoline.identity import UI_PORT, Ref
from isoline.render.proxyless.bootstrap import DEFAULT_PORT

# Each description completes the error message "must be ...".
Namespace = Annotated[str, Meta(pattern=rf"^{LABEL}\Z", description="a namespace's name")]
Name = Annotated[str, Meta(pattern=rf"^{SUBDOMAIN}\Z", description="a name in lower case, such as my-name")]
QualifiedName = Annotated[str, Meta(pattern=rf"^{LABEL}/{SUBDOMAIN}\Z", description="NAMESPACE/NAME")]
Host = Annotated[
    str, Meta(pattern=rf"^({SUBDOMAIN}\.?|[0-9a-f:.]+)\Z", description="a host name or an IP address")
]
Image = Annotated[str, Meta(pattern=r"^\S+\Z", description="a container image")]
Port = Annotated[int, Meta(ge=1, le=65535)]
ListeningPort = Annotated[int, Meta(ge=0, le=65535, description="a port from 1 to 65535, or 0 for any")]
PortMap = Annotated[
    dict[Port, Port], Meta(description="a map from listener ports to ports, such as {80: 8080}")
]
_NOT_FOR_BUILT_IN = (
    "clientAddressPolicy",
    "protocolPolicy",
    "tracingPolicy",
    "accessLogPolicy",
    "rateLimitServicePolicy",
    "tenantPolicy",
)


class _Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Log(_Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Health(_Section, frozen=True):
    address: str = ""
    port: ListeningPort = 8000


class Ui(_Section, frozen=True):
    enabled: bool = True
    port: ListeningPort = UI_PORT


class Xds(_Section, frozen=True):
    address: str = ""
    port: ListeningPort = 8001
    host: Host = ""


class Proxyless(_Section, frozen=True):
    enabled: bool = False
    address: str = ""
    port: ListeningPort = DEFAULT_PORT


class Mesh(_Section, frozen=True):
    enabled: bool = False
    ipv6: bool = False
    resources: dict[Literal["requests", "limits"], dict[str, str | float]] = {}


class Admission(_Section, frozen=True):
    enabled: bool = False
    address: str = ""
    port: ListeningPort = 8443


class Envoy(_Section, frozen=True):
    image: Image = "docker.io/envoyproxy/envoy:distroless-v1.40.2"
    drain_image: Image = f"isoline:{version('isoline')}"
    pull_secrets: tuple[Name, ...] = ()


class BuiltIn(_Section, frozen=True):
    address: str = ""
    workers: Annotated[int, Meta(ge=0, description="a whole number")] = 0
    resources: dict[str, Any] | None = None
    parameters: ParametersSpec = ParametersSpec()


class SelfManaged(_Section, frozen=True):
    service_account: Name = ""
    service: QualifiedName = ""
    addresses: tuple[Host, ...] = ()
    ports: PortMap = {}


class LeaderElection(_Section, frozen=True):
    lease_name: Name = ""
    lease_seconds: Annotated[int, Meta(ge=3, le=300, description="a whole number from 3 to 300")] = 15


class ControllerKeys(_Section, frozen=True):
    gateway: QualifiedName = ""
    watch_namespaces: tuple[Namespace, ...] = ()
    enable_external_name_service: bool = False
    built_in_envoy: bool = False
    built_in: BuiltIn = BuiltIn()
    shadow: bool = False
    route_tables: Literal["scoped", "plain"] = "scoped"  # No effect.
    tls_chains: Literal["separate", "shared"] = "separate"  # No effect.
    route_metrics: Literal["none", "named", "all"] = "named"
    log: Log = Log()
    health: Health = Health()
    ui: Ui = Ui()
    xds: Xds = Xds()
    proxyless: Proxyless = Proxyless()
    mesh: Mesh = msgspec.field(default_factory=Mesh)
    admission: Admission = Admission()
    envoy: Envoy = Envoy()
    self_managed: SelfManaged = msgspec.field(default_factory=SelfManaged)
    leader_election: LeaderElection = LeaderElection()


class Config(ControllerKeys, frozen=True):
    traffic: TrafficKeys = TrafficKeys()
    warnings: tuple[str, ...] = ()
    """One line for each key that is ignored."""

    @property
    def only_gateway(self) -> Ref | None:
        return Ref("Gateway", *self.gateway.split("/")) if self.gateway else None

    @property
    def lease_name(self) -> str:
        """Controllers for different Gateways in one namespace must not elect each other."""
        own = f"isoline.{self.gateway.replace('/', '.')}" if self.gateway else "isoline"
        return self.leader_election.lease_name or own

    def watches(self, namespace: str) -> bool:
        return not self.watch_namespaces or namespace in self.watch_namespaces


def load_config(
    path: Path | None, gateway: str | None = None, text: bytes | None = None, **lists: tuple[str, ...]
) -> Config:
    """Read the file, if there is one. The rest is from the command line, which outranks the file.

    `lists` replace the traffic keys of those names, unless they are empty.
    """
    file = ConfigFile(path, text) if path else None
    config = _read(file) if file else Config()
    config = replace(config, traffic=replace(config.traffic, **{k: v for k, v in lists.items() if v}))
    if gateway is not None:
        try:
            config = replace(config, gateway=msgspec.convert(gateway, QualifiedName))
        except msgspec.ValidationError:
            raise ConfigError(f"--gateway must be NAMESPACE/NAME, not {gateway!r}") from None
    if file and (fault := next(_faults(config), None)):
        raise file.error(*fault)
    return replace(config, watch_namespaces=tuple(dict.fromkeys(config.watch_namespaces)))


def _read(file: ConfigFile) -> Config:
    content = file.content()
    if not isinstance(content, dict):
        raise file.error([], "must be a mapping of keys to values")
    if isinstance(content.get("gateway"), dict):
        content.setdefault("defaultGateway", _gateway_ref(file, content.pop("gateway")))
    known = [*ControllerKeys.__struct_encode_fields__, *sorted(TOP_KEYS)]
    for key in content:
        if key not in known:
            meant = difflib.get_close_matches(key, known, n=1)
            raise file.error([key], f"unknown key; did you mean {meant[0]}?" if meant else "unknown key")
    built_in = content.get("builtIn")
    parameters = built_in.pop("parameters", None) if isinstance(built_in, dict) else None
    own = file.decode({key: content[key] for key in content if key not in TOP_KEYS}, ControllerKeys)
    traffic, problems, ignored = read_traffic_keys({key: content[key] for key in content if key in TOP_KEYS})
    if parameters is not None:
        own = replace(own, built_in=replace(own.built_in, parameters=_parameters(file, parameters, problems)))
    for problem in problems:
        message = "unknown key" if problem.kind is ProblemKind.UNKNOWN_FIELD else problem.message
        hint = f"; did you mean {problem.suggestion}?" if problem.suggestion else ""
        raise file.error(problem.field, message + hint)
    warnings = tuple(file.located(key, "is ignored, since it has no meaning for isoline") for key in ignored)
    return Config(**asdict(own), traffic=traffic, warnings=warnings)


def _parameters(file: ConfigFile, content: Any, problems: list[Problem]) -> ParametersSpec:
    path = ("builtIn", "parameters")
    for key in _NOT_FOR_BUILT_IN:
        if isinstance(content, dict) and key in content:
            raise file.error([*path, key], "is for Gateways only; create the default Gateway to set it")
    parameters: ParametersSpec = record_reader(ParametersSpec, "")(content, path, problems)
    return parameters


def _gateway_ref(file: ConfigFile, section: dict[str, Any]) -> str:
    """Contour's `gateway` is a section, and names what we call the default Gateway."""
    match section:
        case {"gatewayRef": {"namespace": str(namespace), "name": str(name)}} if len(section) == 1:
            return f"{namespace}/{name}"
    raise file.error(["gateway"], "must be NAMESPACE/NAME, or hold just a gatewayRef with namespace and name")


def _faults(config: Config) -> Iterator[tuple[list[str | int], str]]:
    """What the types alone cannot say."""
    for key in "health", "xds", "proxyless", "admission":
        if (address := getattr(config, key).address) and not ip_version(address):
            yield [key, "address"], "must be an IP address, or empty for all"
    if config.built_in.address and not ip_version(config.built_in.address):
        yield ["builtIn", "address"], "must be an IP address"
    gateway, own = config.only_gateway, config.self_managed
    if gateway is None and own != SelfManaged():
        yield ["selfManaged"], "applies to one Gateway only; set gateway or pass --gateway"
    if gateway is None and config.xds.port == 0:
        yield ["xds", "port"], "cannot be 0, since managed Envoys must know where to dial"
    if gateway and not config.watches(gateway.namespace):
        yield ["watchNamespaces"], f"must include {gateway.namespace}, the Gateway's namespace"
    if gateway and config.built_in_envoy:
        yield ["builtInEnvoy"], "cannot be set together with gateway; remove one"
    if own.service and own.addresses:
        yield ["selfManaged", "addresses"], "cannot be set together with service; remove one"
    if len(set(own.ports.values())) < len(own.ports):
        yield ["selfManaged", "ports"], "maps two listener ports to the same port"
