"""Which entries of a Gateway's `addresses` its Service satisfies."""

from collections.abc import Sequence

from isoline.model.gateways import CLUSTER, AddressRequest
from isoline.model.reports import Condition
from isoline.provision.metadata import Json
from isoline.provision.state import WorkloadState, normal

_TYPE = "AddressesAssigned"


def with_assignment(
    state: WorkloadState, requests: Sequence[AddressRequest], service: Json | None
) -> WorkloadState:
    """Adds each address's routability, and the condition AddressesAssigned."""
    cluster_ips = (
        [each for each in service["spec"].get("clusterIPs", ()) if each != "None"] if service else []
    )
    assigned = _assign(requests, state.addresses, cluster_ips)
    routabilities = dict.fromkeys(cluster_ips, CLUSTER)
    routabilities |= {
        address: requests[at].routability for at, address in assigned.items() if requests[at].routability
    }
    assignment = _condition(state, requests, assigned)
    state = state._replace(routabilities=tuple(routabilities.items()), assignment=assignment)
    if not any(each.routability for each in requests):
        return state  # Every address stays listed, since DNS records follow them.
    addresses = [assigned[position] for position in sorted(assigned)]
    if not any(each.is_unrestricted for each in requests):
        # A load balancer that is still there must not be hidden.
        addresses += [each for each in state.addresses if each not in cluster_ips]
    if assignment and not assigned:
        message = assignment.message if state.programmed else f"{assignment.message} {state.message}"
        state = state._replace(programmed=False, reason="AddressNotAssigned", message=message)
    return state._replace(addresses=tuple(addresses))


def _assign(
    requests: Sequence[AddressRequest], usual: Sequence[str], cluster_ips: Sequence[str]
) -> dict[int, str]:
    """A distinct address for each position that can have one. The most demanding entries choose first."""
    assigned: dict[int, str] = {}
    for position, request in sorted(
        enumerate(requests), key=lambda item: (not item[1].value, item[1].is_unrestricted)
    ):
        offered = usual if request.is_unrestricted else cluster_ips if request.is_supported else ()
        for address in offered:
            if address not in assigned.values() and normal(request.value) in ("", normal(address)):
                assigned[position] = address
                break
    return assigned


def _condition(
    state: WorkloadState, requests: Sequence[AddressRequest], assigned: dict[int, str]
) -> Condition | None:
    if not requests and not state.addresses:
        return (
            None if state.programmed else Condition(_TYPE, False, "NotAssigned", "There is no address yet.")
        )
    unmet = [
        f"addresses[{position}]" + ("" if each.is_supported else f" (unknown routability {each.routability})")
        for position, each in enumerate(requests)
        if position not in assigned
    ]
    if not unmet:
        return Condition(_TYPE, True, _TYPE, "Every address is assigned.")
    reason = "PartiallyAssigned" if assigned else "NotAssigned"
    return Condition(_TYPE, False, reason, f"The Gateway's Service has no address for {', '.join(unmet)}.")
