"""Measures every server, and rewrites the figures in docs/performance.md and README.md.

With arguments, such as `bench.py "1 KB file" latency`, it only prints the rows that contain them.
"""
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import chart
from harness.util import ROOT, raise_descriptor_limit
from measures import (broadcast, echoes, idle, latency, on_http1, requests, scale, second_worker,
                      storm, upload)
from servers import BUILD, SERVERS, SHARING, Site

ROUNDS = int(os.environ.get("ROUNDS", 5))
HOSTS = {"nginx": "nginx + h2ws", "httpd": "httpd + h2ws"}
OURS = list(HOSTS.values())
SHARED = ", shared backend"

# Name, unit and measure.
REQUESTS = [
    ("1 KB file", "µs", requests("/1k", 20000, 8, 32)),
    ("1 MB file", "µs", requests("/1m", 320, 8, 4)),
    ("proxied 1 KB", "µs", requests("/origin/1k", 10000, 8, 32)),
]
SOCKETS = [
    ("64 B echo, 20 sockets a connection", "µs", echoes(10, 20, 100, 64)),
    ("64 B echo, 1 socket a connection", "µs", echoes(200, 1, 75, 64)),
    ("64 B echo on HTTP/1.1", "µs", on_http1(echoes(200, 1, 75, 64))),
    ("16 KiB echo", "µs", echoes(10, 20, 20, 16384)),
    ("idle socket, 20 a connection", "KiB", idle(100, 20)),
    ("idle socket, 1 a connection", "KiB", idle(2000, 1)),
    ("idle socket on HTTP/1.1", "KiB", on_http1(idle(2000, 1))),
]
HEADLINES = ["1 KB file", "1 MB file", "64 B echo, 20 sockets a connection",
             "64 B echo, 1 socket a connection", "idle socket, 20 a connection"]

# Name, the units of its two figures, and measure.
CROWDS = [
    ("broadcast, 20 sockets a connection", ("µs", "p99 in ms"), broadcast(500, 20)),
    ("broadcast, 1 socket a connection", ("µs", "p99 in ms"), broadcast(10000, 1)),
    ("storm, 20 sockets a connection", ("µs", "p99 in ms"), storm(250, 20)),
    ("storm, 1 socket a connection", ("µs", "p99 in ms"), storm(5000, 1)),
    ("two workers", ("CPU in % of one", "time in % of one"), second_worker),
]

# Name, measure, and the hosts that it applies to.
UPLOADS = [
    ("upload over 100 ms", upload("/sink/body", 0.1), HOSTS),
    ("upload over 20 ms", upload("/sink/body", 0.02), HOSTS),
    ("upload over 100 ms, unbuffered", upload("/sink/unbuffered", 0.1), ["nginx"]),
]

# Name, unit, and the measure for a number of connections and of streams on each.
GROWTH = [
    ("1 KB file", "µs", lambda c, s: requests("/1k", 1500 * c, c, s)),
    ("64 B echo", "µs", lambda c, s: echoes(c, s, 40000 // (c * s), 64)),
    ("idle socket", "KiB", idle),
]
SHAPES = [(20, 20), (200, 20), (20, 200)]
SCALE = ["to open one, µs", "64 B echo, µs", "idle socket, KiB", "descriptors"]


def take_turns(site, measure, servers, rounds):
    """Each server's results. They take turns, so that a slow spell of the machine hits them all."""
    turns = [[measure(site, server) for server in servers.values()] for _ in range(rounds)]
    return dict(zip(servers, zip(*turns)))


def report(label, results):
    figures = {server: own[0] and statistics.median(own) for server, own in results.items()}
    print(f"{label}:", ", ".join(f"{s} {show(f)}" for s, f in figures.items()), flush=True)
    return figures


def median(site, name, unit, measure, servers, rounds):
    results = take_turns(site, measure, servers, 1 if unit == "KiB" else rounds)
    return report(f"{name}, {unit}", results)


def crowds(site, servers, wanted, suffix=""):
    rows = {}
    for name, units, measure in CROWDS:
        if wanted(name + suffix):
            results = take_turns(site, measure, servers, min(ROUNDS, 3))
            for i, unit in enumerate(units):
                rows[f"{name}, {unit}"] = report(f"{name}{suffix}, {unit}", {
                    server: [pair[i] for pair in own] for server, own in results.items()})
    return rows


def at_scale(site):
    rows = []
    for server in OURS:
        for total in 10_000, 100_000:
            turns = [scale(site, SHARING[server], total) for _ in range(min(ROUNDS, 3))]
            medians = map(statistics.median, zip(*turns))
            rows.append([f"{server}, {total:,}", *map(show, medians)])
    print(text := table(["open sockets", *SCALE], rows), flush=True)
    return text


def show(figure):
    return "–" if figure is None else f"{figure:.{1 if figure < 100 else 0}f}"


def table(head, rows):
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def ratio(figures, host):
    return figures[HOSTS[host]] / figures[host]


def by_server(rows):
    return table(["", *next(iter(rows.values()))],
                 ([label, *map(show, figures.values())] for label, figures in rows.items()))


def pick(names):
    return {name: SERVERS[name] for name in names}


def pairs(hosts):
    return [server for host in hosts for server in (host, HOSTS[host])]


def machine():
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["a CPU"]
    versions = ", ".join(f"{name} {server.version()}" for name, server in SERVERS.items()
                         if name not in OURS)
    return f"{cpu[0]}, {os.cpu_count()} logical processors; {versions}."


def rewrite(page, sections):
    text = (ROOT / page).read_text()
    for name, content in sections.items():
        before, _, after = re.split(rf"(?s)(<!-- {name} -->.*<!-- /{name} -->)", text)
        text = f"{before}<!-- {name} -->\n{content}\n<!-- /{name} -->{after}"
    (ROOT / page).write_text(text)


def publish(costs, crowded, shared, delays, uploads, growth, scaled):
    units = {name: unit for name, unit, _ in REQUESTS + SOCKETS}
    engine = subprocess.run(["make", "-s", "--no-print-directory", "-C", ROOT, "bench-engine"],
                            check=True, stdout=subprocess.PIPE, text=True).stdout
    print(engine)
    rewrite("docs/performance.md", {
        "machine": machine(),
        "costs": by_server({f"{name}, {units[name]}": row for name, row in costs.items()}),
        "crowds": by_server(crowded),
        "shared": by_server(shared),
        "latency": table(["", *delays], ([f"{name}, ms", *(show(d[i]) for d in delays.values())]
                                         for i, name in enumerate(["p50", "p99"]))),
        "uploads": table(["", *pairs(HOSTS)],
                         ([f"{name}, MB/s", *(show(figures.get(server)) for server in pairs(HOSTS))]
                          for name, figures in uploads.items())),
        "growth": table(["connections × streams", *(f"{c} × {s}" for c, s in SHAPES)],
                        ([f"{server}, {name}", *(show(shape[server]) for shape in shapes)]
                         for server in OURS for name, shapes in growth.items())),
        "scale": scaled,
        "engine": engine.strip(),
    })
    labels = {name: f"{'Memory' if unit == 'KiB' else 'CPU'}: {name}"
              for name, unit in units.items()}
    (ROOT / "docs/performance.svg").write_text(chart.draw(list(labels.values()), {
        host: [ratio(figures, host) for figures in costs.values()] for host in HOSTS}))
    rewrite("README.md", {"headline": table(["With h2ws, against the host alone", *HOSTS], (
        [labels[name], *(f"{ratio(costs[name], host):.0%}" for host in HOSTS)]
        for name in HEADLINES))})


def main(words):
    def wanted(name):
        return not words or any(word.lower() in name.lower() for word in words)

    raise_descriptor_limit()
    print(f"Measuring the modules in {BUILD}", flush=True)
    with Site() as site:
        costs = {name: median(site, name, unit, measure, SERVERS, ROUNDS)
                 for name, unit, measure in REQUESTS + SOCKETS if wanted(name)}
        crowded = crowds(site, SERVERS, wanted)
        shared = {f"{name}, {unit}": median(site, name + SHARED, unit, measure, SHARING, ROUNDS)
                  for name, unit, measure in SOCKETS if wanted(name + SHARED)}
        shared |= crowds(site, SHARING, wanted, SHARED)
        delays = {name: figures for name, server in SERVERS.items()
                  if wanted("latency") and (figures := latency(site, server))}
        for name, (p50, p99) in delays.items():
            print(f"latency, ms: {name} p50 {show(p50)}, p99 {show(p99)}", flush=True)
        uploads = {name: median(site, name, "MB/s", measure, pick(pairs(hosts)), ROUNDS)
                   for name, measure, hosts in UPLOADS if wanted(name)}
        growth = {f"{name}, {unit}": [median(site, f"growth of {name} at {c} × {s}", unit,
                                             measure(c, s), pick(OURS), min(ROUNDS, 3))
                                      for c, s in SHAPES]
                  for name, unit, measure in GROWTH if wanted("growth")}
        scaled = wanted("scale") and at_scale(site)
    if not words:
        publish(costs, crowded, shared, delays, uploads, growth, scaled)
    elif not (costs or crowded or shared or delays or uploads or growth or scaled):
        names = "; ".join(row[0] for row in REQUESTS + SOCKETS + CROWDS + UPLOADS)
        sys.exit(f"No such row. There are: {names}; shared backend; latency; growth; scale")


if __name__ == "__main__":
    main(sys.argv[1:])
