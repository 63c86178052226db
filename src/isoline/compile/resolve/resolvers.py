"""What a policy needs to resolve its references to other objects."""

from typing import NamedTuple

from isoline.compile.resolve.certificate_delegations import Secrets
from isoline.compile.resolve.extension_services import Extensions
from isoline.compile.resolve.services import Services
from isoline.compile.settings import ContourSettings


class Resolvers(NamedTuple):
    services: Services
    secrets: Secrets
    extensions: Extensions
    settings: ContourSettings
