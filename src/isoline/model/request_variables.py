"""Parts of the client's request, written as `${name}` in the URLs and headers that a policy sends."""

import re

NAMES = ("scheme", "host", "hostname", "path", "escapedPath", "method", "clientAddress")
"""`host` is the Host header, and `hostname` that in lower case without a port. `path` includes the query."""
VARIABLE = re.compile(rf"\$\{{(?:{'|'.join(NAMES)}|header\.[-_a-z0-9]+)\}}")
STATUS = "${status}"
"""Only for an error page."""
