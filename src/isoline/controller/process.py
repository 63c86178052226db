"""The controller's parts, the order in which they start, and how they stop."""

import asyncio
import logging
import os
import signal
from contextlib import suppress

import grpc
from msgspec.structs import replace

from isoline.config.compiling import cluster_settings, named_extensions
from isoline.config.file import ConfigError
from isoline.config.keys import Config
from isoline.config.rendering import render_settings
from isoline.config.traffic_keys import comma_list
from isoline.controller.admission.injector import Injector
from isoline.controller.admission.review import Reviewer
from isoline.controller.admission.webhook import Webhook
from isoline.controller.backend_services import BackendServices
from isoline.controller.envoys.built_in import BuiltInEnvoys
from isoline.controller.envoys.credentials import ProxyAuthenticator, ServerCertificate
from isoline.controller.envoys.self_managed import SelfManagedEnvoys
from isoline.controller.envoys.sidecar_tokens import SidecarAuthenticator
from isoline.controller.envoys.sidecar_trust import SidecarTrust
from isoline.controller.envoys.workloads import Workloads
from isoline.controller.ingest.contents import Contents
from isoline.controller.ingest.intake import Intake, watched_kinds
from isoline.controller.ingest.ordering import Ordering
from isoline.controller.memory import return_free_memory, tune_memory
from isoline.controller.observe.health import serve_health
from isoline.controller.observe.metrics import Metrics
from isoline.controller.observe.notices import (
    CrdNotice,
    ExtensionNotice,
    GatewayNotice,
    NoEnvoyNotice,
    Notice,
)
from isoline.controller.observe.view_source import ClusterViewSource
from isoline.controller.readiness.expected_proxies import ExpectedProxies
from isoline.controller.readiness.progress import LocalReplica
from isoline.controller.readiness.proxy_listing import ProxyListing
from isoline.controller.readiness.readiness import Readiness
from isoline.controller.readiness.replicas import Followers, LeaderLink, address_in, identity_of
from isoline.controller.reconciler import Reconciler
from isoline.controller.status.crd_versions import CrdVersions
from isoline.controller.status.desired import DesiredStatus, LoadBalancerStatus
from isoline.controller.status.events import EventWriter
from isoline.controller.status.writer import StatusWriter
from isoline.identity import Ref
from isoline.kube.client import Client, Selection
from isoline.kube.kubeconfig import Access
from isoline.kube.lease import Election
from isoline.kube.source import ClusterSource
from isoline.pipeline import Pipeline
from isoline.provision.metadata import WORKLOAD_LABEL
from isoline.provision.pod import IMAGE_USER, Installation
from isoline.xds.delta.server import GRPC_OPTIONS, DiscoveryServer

log = logging.getLogger(__name__)


async def serve_until_signalled(config: Config, access: Access) -> None:
    tune_memory()
    if ":" in os.environ.get("POD_IPS", ""):  # The cluster has IPv6.
        config = replace(config, mesh=replace(config.mesh, ipv6=True))
    async with Client(access) as client:
        running = asyncio.create_task(Controller(config, client).run())

        def stop() -> None:
            if not running.cancelling():  # A second signal must not interrupt the Lease's release.
                log.info("Stopping.")
                running.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await running


class Controller:
    def __init__(self, config: Config, client: Client) -> None:
        self._config = config
        self._client = client
        self._namespace = os.environ.get("POD_NAMESPACE") or client.namespace
        self._metrics = metrics = Metrics()
        self._why_not_ready = "waiting for the first complete list from the API server"

        intake, settings = Intake(metrics, config.shadow), cluster_settings(config, self._namespace)
        default_gateway = settings.contour.default_gateway
        addresses = LoadBalancerStatus(default_gateway, comma_list(config.traffic.ingress_status_address))
        self._wanted = wanted = DesiredStatus(addresses)
        crd_notice = CrdNotice()

        def on_absent(kinds: frozenset[str]) -> None:
            crd_notice.update(kinds)
            intake.set_unserved(kinds)

        self._source = ClusterSource(client, watched_kinds(), config.watch_namespaces, intake.put, on_absent)
        self._backend_services = BackendServices(client, config.watch_namespaces)
        self._events = EventWriter(client)
        envoys = self._envoys_for(wanted)
        self._fleets, built_in = [envoys], None
        if config.built_in_envoy:
            on_addresses = addresses.set_built_in_addresses
            built_in = BuiltInEnvoys(
                client, self._installation(), self._namespace, default_gateway, config.built_in, on_addresses
            )
            self._fleets.append(built_in)
        self._certificate = ServerCertificate(client, self._namespace, self._trust)
        of_gateways = ProxyAuthenticator(client, *(each.account_of for each in self._fleets))
        self._xds = DiscoveryServer(
            SidecarAuthenticator(client, of_gateways) if config.mesh.enabled else of_gateways
        )
        rendering = replace(render_settings(config), bind_address="::" if _runs_on_ipv6() else None)
        pipeline = Pipeline(settings, rendering, survive_bugs=True)
        contents = Contents(client, pipeline.graph, pipeline.objects)
        intake.keeps_cluster_ips = config.mesh.enabled or bool(config.traffic.ingress_class_names)
        intake.is_read = contents.is_read
        self._client_catalog = pipeline.client_catalog
        self._readiness = readiness = self._follow_proxies(pipeline, intake, default_gateway)
        self._writer = StatusWriter(
            client, self._source.resource, wanted.of, self._owns_parent, metrics, readiness.add_to
        )
        wanted.on_change = readiness.on_change = self._writer.reconsider
        readiness.on_ingress_refused = lambda ref, findings: self._events.set(
            (ref, "refused"), pipeline.objects.find(ref), findings
        )
        notices = _notices(config, default_gateway)
        self._reconciler = Reconciler(
            intake,
            Ordering(self._source, intake, pipeline.graph, pipeline.objects, default_gateway),
            pipeline,
            contents,
            self._xds,
            envoys,
            built_in,
            self._backend_services,
            readiness,
            wanted,
            self._writer,
            self._events,
            notices,
            metrics,
        )
        self._webhook = self._injector = self._sidecar_trust = None
        if config.admission.enabled and not config.shadow:
            reviewer = Reviewer(pipeline, settings, config.watches)
            if config.mesh.enabled:
                self._injector = Injector(client, self._installation(), config.mesh)
                self._sidecar_trust = SidecarTrust(client, config)
            compiling = self._reconciler.compiling
            self._webhook = Webhook(
                client, self._namespace, config.admission, reviewer, contents, compiling, self._injector
            )
            self._certificate.on_renewal = self._webhook.renew
        self._view = ClusterViewSource(
            client,
            pipeline,
            rendering,
            self._xds,
            wanted,
            self._proxy_listing.list_proxies,
            lambda: self._why_not_ready or ("" if pipeline.graph.is_settled else "compiling a large change"),
        )
        metrics.api_problems.set_function(lambda: len(client.problems))

    def _follow_proxies(self, pipeline: Pipeline, intake: Intake, default_gateway: Ref) -> Readiness:
        local = LocalReplica(self._xds, pipeline.objects)
        self._metrics.proxies.set_function(lambda: sum(map(len, self._xds.sessions().values())))
        self._metrics.lagging_proxies.set_function(local.count_lagging)
        self._metrics.refused_resources.set_function(local.count_refused)
        self._followers = Followers(self._certificate)
        self._leader_link = LeaderLink(local, self._certificate)
        expected_proxies = ExpectedProxies(self._config, self._namespace, default_gateway)
        intake.on_slice = expected_proxies.observe
        self._proxy_listing = ProxyListing(
            pipeline.model, local, self._followers, self._leader_link, expected_proxies
        )
        return Readiness(pipeline, local, self._followers, expected_proxies)

    async def run(self) -> None:
        """Run until cancelled."""
        async with serve_health(
            self._config.health, self._metrics.registry, lambda: self._why_not_ready
        ) as port:
            log.info("Serving health checks on port %d. Reading from %s.", port, self._client.server)
            try:
                async with self._view.shown(self._config.ui), asyncio.TaskGroup() as tasks:
                    await self._start(tasks)
            except* ConfigError as errors:
                raise errors.exceptions[0] from None

    async def _start(self, tasks: asyncio.TaskGroup) -> None:
        crds = CrdVersions(self._client, self._wanted.set_supported_version, self._source.read_afresh)
        tasks.create_task(crds.run())
        tasks.create_task(self._source.run())
        for fleet in self._fleets:
            tasks.create_task(fleet.run())
        if self._injector:
            tasks.create_task(self._injector.run())
        credentials = await self._certificate.load()
        tasks.create_task(self._certificate.run())
        # Connections queue until the server starts, which saves an Envoy its pause between two attempts.
        server, port = self._bind(credentials)
        await self._source.synced()
        await self._reconciler.compile_first()
        tasks.create_task(self._reconciler.run())
        tasks.create_task(self._leader_link.run())
        tasks.create_task(return_free_memory())
        if self._webhook:
            tasks.create_task(self._webhook.serve())
        for fleet in self._fleets:
            await fleet.synced.wait()  # Authentication needs their ServiceAccounts.
        tasks.create_task(self._serve_all(server, port))

    async def _serve_all(self, server: grpc.aio.Server, port: int) -> None:
        if self._client_catalog is None:
            return await self._serve(server, port)
        from isoline.xds.sotw.server import CannotListenError, serve_clients

        keys, compiling = self._config.proxyless, self._reconciler.compiling
        self._metrics.grpc_clients.set_function(self._client_catalog.count_subscribers)
        try:
            async with serve_clients(
                self._client_catalog, keys.address or "::", keys.port, compiling
            ) as clients_port:
                log.info("Serving gRPC clients on port %d.", clients_port)
                await self._serve(server, port)
        except CannotListenError as error:
            raise ConfigError(str(error)) from None

    def _bind(self, credentials: grpc.ServerCredentials) -> tuple[grpc.aio.Server, int]:
        # By default gRPC would share its port with another controller, and split the proxies between them.
        server = grpc.aio.server(options=[*GRPC_OPTIONS, ("grpc.so_reuseport", 0)])
        self._xds.add_to(server)
        self._followers.add_to(server)
        self._proxy_listing.add_to(server)
        return server, _listen(server, self._config.xds.address or "::", self._config.xds.port, credentials)

    async def _serve(self, server: grpc.aio.Server, port: int) -> None:
        await server.start()
        try:
            self._why_not_ready = ""
            log.info("Serving xDS on port %d.", port)
            identity = await identity_of(self._config.xds.address, port)
            seconds = self._config.leader_election.lease_seconds
            election = Election(self._client, self._namespace, self._config.lease_name, identity, seconds)
            election.on_holder = lambda holder: self._leader_link.follow(address_in(holder))
            await election.run(self._lead)
        finally:
            self._why_not_ready = "stopping"
            await server.stop(grace=None)  # xDS streams never end by themselves.

    async def _lead(self) -> None:
        with self._metrics.leader.track_inprogress():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._readiness.lead())
                tasks.create_task(self._writer.write_for_ever(self._readiness.proxies_are_current))
                if not self._config.shadow:
                    tasks.create_task(self._events.write_for_ever())
                if not self._config.only_gateway:  # That mode has no right to write Services.
                    tasks.create_task(self._backend_services.lead())
                for fleet in self._fleets:
                    tasks.create_task(fleet.lead())
                if self._webhook:
                    tasks.create_task(self._webhook.lead())
                if self._sidecar_trust:
                    tasks.create_task(self._sidecar_trust.lead())

    def _trust(self, bundle: str) -> None:
        for fleet in self._fleets:
            fleet.trust(bundle)
        if self._sidecar_trust:
            self._sidecar_trust.trust(bundle)

    def _owns_parent(self, parent: Ref) -> bool:
        """Whether our controller name's status entries for this parent belong to this installation."""
        if not self._config.watches(parent.namespace):
            return False
        if self._config.only_gateway in (None, parent):
            return True
        if parent.kind == "Service":
            return self._config.proxyless.enabled or self._config.mesh.enabled
        is_ours_or_gone = self._wanted.of(parent) is not None or not self._writer.exists(parent)
        return parent.kind == "ListenerSet" and is_ours_or_gone

    def _envoys_for(self, wanted: DesiredStatus) -> Workloads | SelfManagedEnvoys:
        config = self._config
        if gateway := config.only_gateway:
            return SelfManagedEnvoys(self._client, gateway, config.self_managed, wanted.set_state)
        selections = [Selection(each, labels=WORKLOAD_LABEL) for each in config.watch_namespaces or [""]]
        return Workloads(self._client, self._installation(), selections, wanted.set_state)

    def _installation(self) -> Installation:
        xds, envoy = self._config.xds, self._config.envoy
        host = xds.host or f"isoline.{self._namespace}.svc"
        assigns_users = os.getuid() != IMAGE_USER
        return Installation(host, xds.port, envoy.image, envoy.drain_image, envoy.pull_secrets, assigns_users)


def _runs_on_ipv6() -> bool:
    """Whether a Service or a pod here gets IPv6 first. Elsewhere, the nodes may have it turned off."""
    return any(
        ":" in os.environ.get(name, "").split(",")[0] for name in ("KUBERNETES_SERVICE_HOST", "POD_IPS")
    )


def _notices(config: Config, default_gateway: Ref) -> list[Notice]:
    return [
        *([GatewayNotice(config.only_gateway)] if config.only_gateway else []),
        *([] if config.built_in_envoy else [NoEnvoyNotice(default_gateway)]),
        *(ExtensionNotice(key, extension) for key, extension in named_extensions(config.traffic)),
    ]


def _listen(server: grpc.aio.Server, address: str, port: int, credentials: grpc.ServerCredentials) -> int:
    target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    try:
        return server.add_secure_port(target, credentials)
    except RuntimeError:
        raise ConfigError(f"cannot listen for xDS on {target}. Set xds.address or xds.port") from None
