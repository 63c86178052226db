"""What no controller can avoid: the API server's watch event, and Envoy taking the change."""

import json
import statistics
import time

from bench.cluster import manifests
from bench.cluster.api import collection_of
from bench.cluster.machine import rest
from bench.site import hostname

_JSON = {"Content-Type": "application/json"}


class Floor:
    """Sampled before each of isoline's new routes, so that both meet the machine at the same speed."""

    def __init__(self, api, envoy_share, pids):
        self._api, self._envoy_share, self._pids = api, envoy_share, [*pids, api.pid]
        self._routes, self._events, self._shares = [], [], []

    def sample(self):
        self._shares.append(self._envoy_share.sample())
        self._events.append(self._watch_event())
        rest(self._pids)

    def finish(self, record):
        self._api.each(self._api.delete, self._routes)
        totals = list(map(sum, zip(self._events, self._shares, strict=True)))
        record("create to watch event (ms)", statistics.median(self._events), len(totals))
        record("Envoy's share (ms)", statistics.median(self._shares), len(totals))
        record("new route (ms)", statistics.median(totals), len(totals))

    def _watch_event(self):
        """Of a route that is not isoline's. The event may come before the answer to the create."""
        number = len(self._routes)
        route = manifests.route(f"team-0/floor-{number}", hostname(number), parent={"name": "another"})
        self._routes.append(route)
        query = f"watch=true&fieldSelector=metadata.name=floor-{number}"
        watcher, writer = self._api.connect(), self._api.connect()
        watcher.request("GET", f"{collection_of(route)}?{query}&resourceVersion={self._api.version(route)}")
        with watcher.getresponse() as events:
            rest(self._pids)
            start = time.perf_counter()
            writer.request("POST", collection_of(route), json.dumps(route).encode(), _JSON)
            events.readline()
            milliseconds = (time.perf_counter() - start) * 1000
        writer.getresponse().read()
        watcher.close()
        writer.close()
        return milliseconds
