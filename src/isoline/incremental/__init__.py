"""Keyed tables that keep themselves up to date at the cost of what changed.

A `Graph` is a list of stages. Each stage runs one pure function per key and writes to a table. Every
`Table.get` that the function makes is recorded, so a later write reruns just the keys that read it, and
a result that equals the last one stops there. There is no way to scan a table from inside a stage: to
find things, group them into an `Index` first.

Stages settle in the order in which they were made, so make a table's writers before its readers.

A key whose function raised has failed, and so has every key that reads it or is mapped from it. A failure
does not spread to an `Index`, because the groups that the key would have joined are unknown. The graph's
owner must allow for that; see `Graph.failures`.

A `dry_run` shows what a write would do. Meanwhile, each change of state logs how to undo itself.

The modules of this package use each other's private attributes.
"""

from isoline.incremental.graph import Failure, Graph
from isoline.incremental.tables import Index, Table

__all__ = ["Failure", "Graph", "Index", "Table"]
