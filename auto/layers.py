#!/usr/bin/python3
"""Checks the layering that docs/architecture.md describes, in the tree given or the current one."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A file may include from its own folder and from those before it. "" is the top folder's headers.
LAYERS = {
    "engine": ["", "base", "http", "status", "ws", "pages", "h2/hpack", "h2", "pool"],
    "ngx_module": ["", "connection", "board", "upstream", "websocket", "request", "server"],
    "apache_module": ["base", "child", "worker", "loop", "proxy", "mpm"],
}
RECORDS = "h2/connection.h"
RELAY, RELAY_USER = "ws/relay.h", "h2/websocket.c"
# The names by which the engine calls a connection and a stream.
VARIABLES = {"h2ws_conn": "c|conn", "h2ws_stream": "s|parent"}
READERS = ("hw_buffer_size", "hw_buffer_bytes", "hw_list_empty", "hw_linked")
ASSIGNS = r"\s*(?:[-+|&^]?=(?!=)|\+\+|--)"


def rank(part: str, name: str) -> int:
    """A source in the top folder stands above all layers. A folder that is none of them is -1."""
    layers, folder = LAYERS[part], name.rpartition("/")[0]
    if not folder and name.endswith(".c"):
        return len(layers)
    while folder not in layers and "/" in folder:
        folder = folder.rpartition("/")[0]
    return layers.index(folder) if folder in layers else -1


def include_faults(root: Path, part: str, name: str, text: str) -> Iterator[tuple[int, str]]:
    if rank(part, name) < 0:
        yield 0, "is in a folder that is no layer"
        return
    for found in re.finditer(r'#include "(.*)"', text):
        header = found[1]
        if ".." in header or not (root / part / header).exists():
            if "/" in header or not (root / "engine" / header).exists():
                yield found.start(), f"includes {header}, which is neither its own nor public"
        elif rank(part, header) > rank(part, name):
            yield found.start(), f"includes {header}, of a later layer"
        elif header == RELAY and name != RELAY_USER and not name.startswith("ws/"):
            yield found.start(), f"includes {header}, which is only for {RELAY_USER}"


def owners(records: str) -> Iterator[tuple[str, str]]:
    """A pattern for each part of the two records, and the file that its comment names."""
    for record, variable in VARIABLES.items():
        body = records.partition(f"struct {record} {{")[2].partition("};")[0]
        for member, owner in re.findall(r"(\w+); +/\* (\S+\.c) \*/", body):
            yield rf"\b(?:\w+->)?(?:{variable})->{member}\b(?:\.\w+|\[[^]]*\])*", f"h2/{owner}"


def write_faults(records: str, name: str, text: str) -> Iterator[tuple[int, str]]:
    readers = "".join(rf"(?<!{reader}\()" for reader in READERS)
    for part, owner in owners(records):
        if owner == name:
            continue
        changes = rf"{part}{ASSIGNS}|(?:\+\+|--){part}|{readers}(?<!&)&{part}(?![\w.[]|->)"
        for found in re.finditer(changes, text):
            line = text[text.rfind("\n", 0, found.start()) + 1:found.start()]
            if not re.match(r"\s*const .*= $", line):
                yield found.start(), f"changes {found[0].strip('&|^=+- ')}, which is {owner}'s"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    records = (root / "engine" / RECORDS).read_text()
    count = 0
    for part in LAYERS:
        for path in sorted((root / part).rglob("*.[ch]")):
            name, text = path.relative_to(root / part).as_posix(), path.read_text()
            if name.startswith("examples/"):
                continue
            faults = list(include_faults(root, part, name, text))
            if part == "engine" and name.startswith("h2/") and name != RECORDS:
                faults += write_faults(records, name, text)
            for offset, fault in faults:
                print(f"{part}/{name}:{text.count(chr(10), 0, offset) + 1}: {fault}")
            count += len(faults)
    return count > 0


if __name__ == "__main__":
    sys.exit(main())
