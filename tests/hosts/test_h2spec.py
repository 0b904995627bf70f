"""Conformance, by the h2spec program (github.com/summerwind/h2spec) that H2SPEC names."""
import os
import subprocess
from xml.etree import ElementTree

import pytest

from harness.fixtures import configure

pytestmark = pytest.mark.skipif(not os.environ.get("H2SPEC"), reason="H2SPEC is not set")

# They expect an error for late frames on closed streams, which are dropped by default.
LATE_FRAMES = {"http2/5.1/6", "http2/5.1/8", "http2/5.1/9", "http2/5.1/12", "http2/5.1.1/2"}
# They expect a reset for a connection-specific field, which gets the host's 400 by default.
MISTAKES = {"http2/8.1.2.2/1", "http2/8.1.2.2/2"}


def cases_not_passed(host):
    host.expect_log(r"client opened more than \d+ concurrent streams", host.UPLOAD_ABANDONED)
    report = host.dir / "h2spec.xml"
    subprocess.run([os.environ["H2SPEC"], "--strict", "--tls", "--insecure", "--host", "127.0.0.1",
                    "--port", str(host.port), "--path", "/app/sum", "--junit-report", report],
                   stdout=subprocess.DEVNULL)
    cases = {f"{suite.get('package')}/{number}": case
             for suite in ElementTree.parse(report).getroot()
             for number, case in enumerate(suite, 1)}
    assert len(cases) == 147
    return {name: "".join(case.itertext()).strip() for name, case in cases.items() if len(case)}


@configure(nginx="h2ws_strict on;", apache="H2WSStrict on")
def test_strict_mode_passes_every_case_ten_times_in_a_row(host):
    for _ in range(10):
        assert cases_not_passed(host) == {}


def test_by_default_only_late_frames_and_mistakes_differ(host):
    differing = cases_not_passed(host)
    print(host.name, "differs in", *differing)
    assert {name: differing[name] for name in differing.keys() - LATE_FRAMES - MISTAKES} == {}
