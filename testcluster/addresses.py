"""The cluster's address plan. It exists only inside an instance, so instances never clash."""

import os
from ipaddress import ip_network

IPV6_ALONE = "TESTCLUSTER_IPV6"
"""Set this variable for a cluster that has no IPv4."""

# Pairs are IPv4, then IPv6.
_FIRST = 1 if os.environ.get(IPV6_ALONE) else 0
NODE = ("10.200.0.1", "fd00:200::1")[_FIRST:]
PODS = (ip_network("10.200.0.0/22"), ip_network("fd00:200::/64"))[_FIRST:]
SERVICES = (ip_network("10.96.0.0/16"), ip_network("fd00:96::/112"))[_FIRST:]
LOAD_BALANCERS = (ip_network("10.201.0.0/22"), ip_network("fd00:201::/118"))[_FIRST:]

API_SERVICE = str(SERVICES[0][1])
API_SERVER_URL = "https://127.0.0.1:6443"

# Only the lower half of a load balancer range is handed out unasked, so this one stays free.
USABLE_STATIC_ADDRESS = "10.201.3.1"
UNUSABLE_STATIC_ADDRESS = "10.202.0.1"
