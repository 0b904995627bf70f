"""Irregular traffic fares with h2ws as it does without, apart from the named differences.

H2WS_SEEDS="FIRST LAST" picks other seeds. A seed decides one case of each test.
"""
import os
from random import Random

import pytest

from differential import exchange, requests, responses, tunnel, websockets
from differential import request_differences, response_differences, websocket_differences
from differential.compare import disagreements
from differential.site import Site
from harness.fixtures import HOSTS, only

NO_STATUS = r"status \d+ cannot end a request"
BAD_FIELD = r"AH024(28|29|30): .*aborting request"


@pytest.fixture
def check(make_host, kind):
    def run(generate, player, differences, count, **complaints):
        """`complaints` has, for each host, what it may log about such traffic from `warn` up."""
        ours.host.expect_log(*complaints[kind])
        first, last = map(int, os.environ.get("H2WS_SEEDS", f"1 {count}").split())
        cases = {seed: generate(Random(seed)) for seed in range(first, last + 1)}
        found = disagreements(ours, theirs, player, differences, cases)
        if found:
            seeds = ", ".join(str(outcome.seed) for outcome in found)
            pytest.fail("\n\n".join([f"{len(found)} of {len(cases)} seeds differ: {seeds}",
                                     *map(str, found[:5])]), pytrace=False)

    with Site(make_host, native=False) as ours, Site(make_host, native=True) as theirs:
        theirs.host.expect_log("")  # The host alone is not under test.
        yield run


def test_requests_fare_as_on_the_hosts_own_http2(check):
    check(requests.generate, exchange, request_differences.DIFFERENCES, 600,
          nginx=["directory index of .* is forbidden"],
          apache=["AH00135: Invalid method", "AH10244: invalid URI path", "Max-Forwards",
                  "AH02811: .*script not found", "File name too long: .*AH00036"])


def test_a_backends_responses_fare_as_on_the_hosts_own_http2(check):
    check(responses.generate, exchange, response_differences.DIFFERENCES, 300,
          nginx=[NO_STATUS, "upstream sent ", "upstream prematurely closed"],
          apache=[NO_STATUS, BAD_FIELD, "AH01110: error reading response",
                  "AH10404: Error reading headers", "AH00898: Corrupt status line",
                  "AH01106: bad HTTP/1.1 header", "AH10124: header size is over"])


@only("apache")
def test_a_scripts_responses_fare_as_on_the_hosts_own_http2(check):
    check(responses.generate_script, exchange, response_differences.DIFFERENCES, 120,
          apache=[NO_STATUS, BAD_FIELD, "(Invalid status line|malformed header) from script",
                  "Premature end of script headers", "the response has no valid status line",
                  "body is (longer|shorter) than its"])


def test_websockets_fare_as_on_the_hosts_own_http1(check, transport):
    differences, count = {"h2": (websocket_differences.ON_HTTP2, 200),
                          "http1": (websocket_differences.ON_HTTP1, 110)}[transport]
    check(lambda random: websockets.generate(random, transport), tunnel, differences, count,
          **{kind: [host.NO_UPGRADE, host.WRONG_ACCEPT, host.WEBSOCKET_CUT_BY_RST,
                    "101 did not open a WebSocket"]
             for kind, host in HOSTS.items()})
