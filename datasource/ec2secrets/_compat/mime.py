"""Take any user-data apart into a flat list of parts.

The standard library's parser will not do: it has no limits, and it quietly reads a body as
headers, or drops it, when the framing is a little off.
"""

from __future__ import annotations

from ec2secrets import limits

from . import framing, headers, packing, parts
from .framing import Flaw
from .parts import Part


def read(data: bytes, name: str, gzip_layers: int = 0) -> list[Part]:
    """List the parts in order. One that cannot be read is listed too, with its `flaw` set.

    `name` is what messages call `data`; `gzip_layers` is how many were already taken off it.
    """
    reader = _Reader(name, len(data))
    reader.visit(memoryview(data), (), 0, gzip_layers, has_head=False)
    return reader.parts


class _Reader:
    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.size = size  # of everything, with what has been unpacked so far
        self.count = 1  # of the parts seen that hold no others
        self.parts: list[Part] = []

    def visit(
        self, data: memoryview, path: tuple[int, ...], depth: int, layers: int, has_head: bool
    ) -> None:
        where = f"part {'.'.join(map(str, path))} of {self.name}" if path else self.name
        part = Part(where, "", b"")
        try:
            # Each turn takes off one wrapping: headers, or gzip.
            while True:
                if has_head:
                    head = headers.read(data)
                    if filename := head.filename():
                        part = part._replace(where=f"{where} ({filename})", filename=filename)
                    kind, data = framing.opened(head, data)
                    part = part._replace(
                        kind=kind or part.kind, headers=head.passed_on() or part.headers
                    )
                    if kind.startswith("multipart/"):
                        depth = _deeper(depth)
                        children = framing.split(head, data, limits.PARTS - self.count + 1)
                        self.count += len(children) - 1
                        for number, child in enumerate(children, 1):
                            self.visit(child, (*path, number), depth, layers, has_head=True)
                        return
                if part.kind and part.kind not in parts.KNOWN:
                    self.parts.append(part._replace(body=bytes(data)))
                    return
                if data[:2] == packing.GZIP_MAGIC:
                    layers += 1
                    data, has_head = self._gunzip(data, layers), False
                elif (start := headers.document_start(data)) is not None:
                    data, has_head = data[start:], True
                    kinds = headers.read(data).media_types()
                    if not any(kind.startswith("multipart/") for kind in kinds):  # counted above
                        depth = _deeper(depth)
                else:
                    nested = depth > 1 or (depth == 1 and not (path and part.kind))
                    self.parts.append(parts.typed(part._replace(body=bytes(data), nested=nested)))
                    return
        except Flaw as flaw:
            self.parts.append(part._replace(body=bytes(data), flaw=str(flaw)))

    def _gunzip(self, data: memoryview, layers: int) -> memoryview:
        if layers > limits.GZIP_LAYERS:
            raise Flaw(f"is over the limit of {limits.GZIP_LAYERS} layers of gzip")
        room = max(0, limits.BYTES - self.size + len(data))
        plain = packing.gunzip(bytes(data), room)
        self.size += limits.BYTES if plain is None else max(0, len(plain) - len(data))
        if plain is None:
            raise Flaw("is corrupt: it is not a valid gzip stream")
        if len(plain) > room:
            raise Flaw(f"is over the limit of {limits.BYTES >> 20} MiB unpacked")
        return memoryview(plain)


def _deeper(depth: int) -> int:
    if depth >= limits.MIME_LAYERS:
        raise Flaw(f"is over the limit of {limits.MIME_LAYERS} layers of MIME")
    return depth + 1
