"""Latency against size as an SVG image, with both axes logarithmic."""

import itertools
import math
from html import escape

_SIZES, _MILLISECONDS = (100, 1000, 5000, 50_000), (1, 10, 100, 1000, 10_000)
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 480, 45, 330
_PEER_COLOURS = "#c2410c", "#a21caf", "#a16207"


def latency(results):
    peers = zip(results.peers, itertools.cycle(_PEER_COLOURS))
    lines = [
        *((peer, "new route (ms)", peer, colour) for peer, colour in peers),
        ("isoline", "new route (ms)", "isoline", "#1d4ed8"),
        ("floor", "new route (ms)", "floor", "#6b7280"),
        ("isoline, from files", "new route from a file (ms)", "isoline", "#0f766e"),
    ]
    shapes = [_text(_LEFT, 24, "From creating a route to its first 200, median", "start")]
    for value in _MILLISECONDS:
        shapes.append(f'<path d="M{_LEFT} {_y(value)}H{_RIGHT}" stroke="#e5e7eb"/>')
        shapes.append(_text(_LEFT - 8, _y(value) + 4, f"{value:,} ms", "end"))
    shapes += [_text(_x(size), _BOTTOM + 20, f"{size:,}", "middle") for size in _SIZES]
    shapes.append(_text((_LEFT + _RIGHT) // 2, _BOTTOM + 40, "routes", "middle"))
    for row, (label, measure, subject, colour) in enumerate(lines):
        sizes = results.sizes(measure, subject)
        points = [(_x(size), _y(results.get(measure, subject, size))) for size in sizes]
        path = " ".join(f"{x},{y}" for x, y in points)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in points]
        shapes.append(_text(_RIGHT + 20, _TOP + 10 + 22 * row, label, "start", colour))
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 385" width="640"'
    head += ' font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="640" height="385" fill="white"/>', *shapes, "</svg>\n"])


def _share(value, ticks):
    return math.log(value / ticks[0]) / math.log(ticks[-1] / ticks[0])


def _x(size):
    return round(_LEFT + 15 + (_RIGHT - _LEFT - 30) * _share(size, _SIZES))


def _y(milliseconds):
    return round(_BOTTOM - (_BOTTOM - _TOP) * _share(milliseconds, _MILLISECONDS))


def _text(x, y, text, anchor, colour="#111827"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
