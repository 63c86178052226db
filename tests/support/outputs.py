class Outputs:
    """All that a pipeline has put out, pieced together from its changes alone."""

    def __init__(self, first_changes):
        self.everything = {}
        self.follow(first_changes)

    def follow(self, changes):
        self._put("report", changes.reports)
        self._put("proxy", changes.proxies)
        for gateway, update in changes.updates.items():
            self._put(gateway, update.resources)
            self._put(gateway, update.parts)
            self._put("suspended", {gateway: update.suspended or update.unaccepted or None})
        return self

    def _put(self, group, changed):
        for key, value in changed.items():
            self.everything[group, key] = value
            if value is None:
                del self.everything[group, key]
