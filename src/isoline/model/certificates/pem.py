"""PEM, read with the leeway that pasted and concatenated files need, and written plainly."""

import base64
import re
from typing import NamedTuple

_COMMENT = re.compile(rb"^[ \t]*#.*", re.MULTILINE)
_BLOCK = re.compile(rb"([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)


class Block(NamedTuple):
    label: str
    der: bytes

    @property
    def text(self) -> bytes:
        body = base64.b64encode(self.der).decode()
        lines = (body[at : at + 64] for at in range(0, len(body), 64))
        return "\n".join((f"-----BEGIN {self.label}-----", *lines, f"-----END {self.label}-----\n")).encode()


def blocks(text: bytes, *labels: str) -> list[Block]:
    """The blocks that have one of these labels. Raises ValueError if one of them is damaged."""
    found = []
    for part in _COMMENT.sub(b"", text).split(b"-----BEGIN ")[1:]:
        label = part.partition(b"-----")[0].decode(errors="replace")
        if label in labels:
            if not (block := _BLOCK.match(part)):
                raise ValueError("it is cut short")
            found.append(Block(label, base64.b64decode(b"".join(block[2].split()), validate=True)))
    return found
