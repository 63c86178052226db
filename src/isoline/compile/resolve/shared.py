"""The stages that the HTTPProxy and Ingress front ends both read."""

from isoline.compile.claims import Claims
from isoline.compile.default_gateway.attachment import DefaultGateway
from isoline.compile.objects import Objects
from isoline.compile.resolve.annotated_services import Backends
from isoline.compile.resolve.certificate_delegations import Secrets
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.extension_services import Extensions
from isoline.compile.resolve.services import Services
from isoline.compile.settings import CompileSettings, RateLimitService
from isoline.identity import Ref
from isoline.incremental import Graph, Table


class Shared:
    def __init__(
        self,
        graph: Graph,
        objects: Objects,
        services: Services,
        certificates: Certificates,
        settings: CompileSettings,
        claims: Claims,
    ) -> None:
        self.settings, self.services = settings.contour, services
        self.gateway = DefaultGateway(graph, settings, claims)
        self.secrets = Secrets(graph, objects, certificates)
        self.backends = Backends(objects, services, self.secrets, settings.contour)
        self.extensions = Extensions(graph, objects, self.backends, self.secrets, settings, claims.reports)
        self.rate_limit_services: Table[Ref, RateLimitService] = Table(graph)
        """Of the Gateways that name their own."""

    def rate_limit_service(self, gateway: Ref) -> RateLimitService | None:
        return self.rate_limit_services.get(gateway) or self.settings.rate_limit_service
