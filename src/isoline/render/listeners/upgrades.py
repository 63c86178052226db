"""The protocols that a client may upgrade to. An offer of any other is ignored, as RFC 9110 allows."""

import re
from collections.abc import Collection

from isoline.render.protos import Fields


def upgrade_configs(protocols: Collection[str]) -> list[Fields]:
    """Envoy looks up all the offers as one text, and a proxy in front may have repeated the client's."""
    pairs = (f"{first},{second}" for first in protocols for second in protocols)
    return [{"upgrade_type": offers} for offers in (*protocols, *pairs)]


def ignored_upgrades(protocols: Collection[str]) -> list[Fields]:
    """Envoy answers 403 to an offer that it is not told to ignore."""
    return [{"safe_regex": {"regex": f"(?is){_anything_but(protocols)}"}}]


def _anything_but(words: Collection[str]) -> str:
    """RE2 cannot negate, so this spells out where a text can depart from the words."""
    firsts = sorted({word[0] for word in words if word})
    if not firsts:
        return ".+"
    departures = [f"[^{re.escape(''.join(firsts))}].*"]
    for first in firsts:
        rests = [word[1:] for word in words if word.startswith(first)]
        departures.append(re.escape(first) + _anything_but(rests))
    return f"(?:{'|'.join(departures)}){'' if '' in words else '?'}"
