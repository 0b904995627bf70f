"""The alert rules and the dashboard, against promtool and a real Prometheus."""
import json
import re
import subprocess
import urllib.parse
import urllib.request

from harness import ws
from harness.board import PAGES
from harness.fixtures import configure
from harness.util import ROOT, Port, listening, run, running, until

ALERTS, DASHBOARD = ROOT / "monitoring/alerts.yml", ROOT / "monitoring/dashboard.json"
TESTS = ROOT / "tests/ship/alerts_test.yml"


def test_each_alert_fires_when_it_should_and_is_in_the_manual():
    run("promtool", "test", "rules", TESTS)
    alerts = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", TESTS.read_text()))
    manual = (ROOT / "docs/operating.md").read_text()
    assert alerts == set(re.findall(r"^\| `(WebSocket\w+)`", manual, re.M))


def make_traffic(host):
    for transport in "h2", "http1":
        host.websocket(transport).hang_up()
        oversize = host.websocket(transport)
        assert oversize.echo()
        oversize.send_frame(ws.BINARY, bytes(2000))
        oversize.receive()
        oversize.hang_up()
    assert host.websocket("h2").echo()


@configure(**PAGES)
@configure(nginx="h2ws_zone chat; h2ws_max_message 1k;", apache="H2WSZone chat\nH2WSMaxMessage 1k")
def test_every_query_finds_data_in_a_real_prometheus(host, tmp_path):
    host.expect_log("WebSocket message over 1024 bytes")
    dashboard, port = json.loads(DASHBOARD.read_text()), Port()
    (tmp_path / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "500ms"}, "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "h2ws",
                            "static_configs": [{"targets": [f"127.0.0.1:{host.plain}"]}]}]}))

    def values(query):
        for name, value in [("$instance", ".*"), ("$zone", "chat"), ("$__rate_interval", "1m")]:
            query = query.replace(name, value)
        url = f"http://127.0.0.1:{port.number}/api/v1/query?query={urllib.parse.quote(query)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            rows = json.load(response)["data"]["result"]
        return [row for row in rows if row["value"][1] != "NaN"]

    with running("prometheus", f"--web.listen-address=127.0.0.1:{port.number}",
                 "--config.file=prometheus.yml", "--storage.tsdb.path=data", cwd=tmp_path,
                 stderr=open(tmp_path / "log", "w"), stdout=subprocess.DEVNULL):
        until(lambda: "ready to receive" in (tmp_path / "log").read_text()
              and listening(port.number), "Prometheus to start", 60)
        until(lambda: values("h2ws_build_info"), "the first scrape", 60)
        make_traffic(host)

        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                until(lambda: values(target["expr"]), f"data for {target['expr']}")
                for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
                    assert label in values(target["expr"])[0]["metric"]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert label in values(series)[0]["metric"]

        # An alert whose series does not exist before the first failure would miss that one.
        for series in set(re.findall(r"h2ws_\w+(?:\{[^}]*\})?", ALERTS.read_text())):
            assert values(series), series
