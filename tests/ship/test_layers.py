"""auto/layers.py finds each way to break the layering."""
import shutil
import subprocess

import pytest

from harness.util import ROOT

FAULTS = [
    ("engine/ws/frame.c", '#include "h2/frame.h"', "includes h2/frame.h, of a later layer"),
    ("engine/h2/hpack/table.c", '#include "h2/flow.h"', "includes h2/flow.h, of a later layer"),
    ("engine/h2/send.c", '#include "ws/relay.h"',
     "includes ws/relay.h, which is only for h2/websocket.c"),
    ("engine/base/log.c", '#include "../h2/frame.h"',
     "includes ../h2/frame.h, which is neither its own nor public"),
    ("ngx_module/ngx_http_h2ws_rules.c", '#include "status/metrics.h"',
     "includes status/metrics.h, which is neither its own nor public"),
    ("ngx_module/connection/ngx_http_h2ws_socket.c", '#include "request/ngx_http_h2ws_stream.h"',
     "includes request/ngx_http_h2ws_stream.h, of a later layer"),
    ("apache_module/worker/input.c", '#include "loop/loop.h"',
     "includes loop/loop.h, of a later layer"),
    ("engine/h2/send.c", "s->flow.send_window -= 1;",
     "changes s->flow.send_window, which is h2/flow.c's"),
    ("engine/h2/flow.c", "s->conn->buffered++;",
     "changes s->conn->buffered, which is h2/outbox.c's"),
    ("engine/h2/timer.c", "hw_unlink(&s->turn.link);",
     "changes s->turn.link, which is h2/scheduler.c's"),
    ("engine/h2/outbox.c", "s->state = HW_CLOSED;", "changes s->state, which is h2/stream.c's"),
]


@pytest.mark.parametrize("name, line, message", FAULTS)
def test_a_breach_of_the_layers_is_named(tmp_path, name, line, message):
    for part in ("engine", "ngx_module", "apache_module"):
        shutil.copytree(ROOT / part, tmp_path / part)
    (tmp_path / name).write_text(f"\n{line}\n{(ROOT / name).read_text()}")
    done = subprocess.run([ROOT / "auto/layers.py", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, f"{name}:2: {message}\n")
