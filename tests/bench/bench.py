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
from measures import echoes, idle, latency, requests, scale, upload
from servers import BUILD, SERVERS, SHARING, Site

ROUNDS = int(os.environ.get("ROUNDS", 5))
HOSTS = {"nginx": "nginx + h2ws", "httpd": "httpd + h2ws"}
OURS = list(HOSTS.values())

# Name, unit, measure, and each host's target: a ratio for CPU, KiB for memory.
COSTS = [
    ("1 KB file", "µs", requests("/1k", 20000, 8, 32), (0.65, 0.30)),
    ("1 MB file", "µs", requests("/1m", 320, 8, 4), (0.95, 0.95)),
    ("proxied 1 KB", "µs", requests("/origin/1k", 10000, 8, 32), (0.75, 0.35)),
    ("64 B echo, 20 sockets a connection", "µs", echoes(10, 20, 100, 64), (0.35, 0.25)),
    ("64 B echo, 1 socket a connection", "µs", echoes(200, 1, 75, 64), (1.00, 0.75)),
    ("16 KiB echo", "µs", echoes(10, 20, 20, 16384), (0.80, 0.70)),
    ("idle socket, 20 a connection", "KiB", idle(100, 20), (10, 24)),
    ("idle socket, 1 a connection", "KiB", idle(2000, 1), (27, 56)),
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


def median(site, name, unit, measure, servers, rounds):
    """Takes turns between the servers, so that a slow spell of the machine hits them all."""
    turns = [{server: measure(site, SERVERS[server]) for server in servers}
             for _ in range(1 if unit == "KiB" else rounds)]
    figures = {server: turns[0][server] and statistics.median(turn[server] for turn in turns)
               for server in servers}
    print(f"{name}, {unit}:", ", ".join(f"{s} {show(f)}" for s, f in figures.items()), flush=True)
    return figures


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


def against_targets(costs):
    for name, unit, _, targets in COSTS:
        cells = [name]
        for host, target in zip(HOSTS, targets):
            figure = costs[name][HOSTS[host]] if unit == "KiB" else ratio(costs[name], host)
            form = "{:.3g} KiB" if unit == "KiB" else "{:.2f}"
            missed = round(figure, 2) > target
            cells += [form.format(figure) + " **missed**" * missed, form.format(target)]
        yield cells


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


def publish(costs, delays, uploads, growth, scaled):
    units = {name: unit for name, unit, *_ in COSTS}
    engine = subprocess.run(["make", "-s", "--no-print-directory", "-C", ROOT, "bench-engine"],
                            check=True, stdout=subprocess.PIPE, text=True).stdout
    print(engine)
    rewrite("docs/performance.md", {
        "machine": machine(),
        "costs": table(["", *SERVERS], ([f"{name}, {units[name]}", *map(show, figures.values())]
                                        for name, figures in costs.items())),
        "targets": table(["", OURS[0], "target", OURS[1], "target"], against_targets(costs)),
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
        for name, *_ in (COSTS[0], COSTS[1], COSTS[3], COSTS[4], COSTS[6])))})


def main(words):
    def wanted(name):
        return not words or any(word.lower() in name.lower() for word in words)

    raise_descriptor_limit()
    print(f"Measuring the modules in {BUILD}", flush=True)
    with Site() as site:
        costs = {name: median(site, name, unit, measure, SERVERS, ROUNDS)
                 for name, unit, measure, _ in COSTS if wanted(name)}
        delays = {name: figures for name, server in SERVERS.items()
                  if wanted("latency") and (figures := latency(site, server))}
        for name, (p50, p99) in delays.items():
            print(f"latency, ms: {name} p50 {show(p50)}, p99 {show(p99)}", flush=True)
        uploads = {name: median(site, name, "MB/s", measure, pairs(hosts), ROUNDS)
                   for name, measure, hosts in UPLOADS if wanted(name)}
        growth = {f"{name}, {unit}": [median(site, f"growth of {name} at {c} × {s}", unit,
                                             measure(c, s), OURS, min(ROUNDS, 3))
                                      for c, s in SHAPES]
                  for name, unit, measure in GROWTH if wanted("growth")}
        scaled = wanted("scale") and at_scale(site)
    if not words:
        publish(costs, delays, uploads, growth, scaled)
    elif not (costs or delays or uploads or growth or scaled):
        names = "; ".join(row[0] for row in COSTS + UPLOADS)
        sys.exit(f"No such row. There are: {names}; latency; growth; scale")


if __name__ == "__main__":
    main(sys.argv[1:])
