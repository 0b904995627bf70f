"""Breaks each rule of docs/rules.md in a copy of the engine, and requires that a test then fails.

A fault replaces one passage of one file. White space in the passage matches any white space.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str
    passage: str
    replacement: str


STREAM_RULES = {
    "A stream closes": [
        Fault("a reset WebSocket is not called closed", "h2/stream_info.c",
              "return s->state == HW_CLOSED;",
              "return s->state == HW_CLOSED &&"
              " !(s->ws && s->life.cause == H2WS_CAUSE_PEER_RESET);"),
        Fault("a queued frame outlives the peer's reset", "h2/receive/control.c",
              "hw_control_retract(&c->env, &c->control, id);", ""),
        Fault("no event for a lost connection", "h2/stream.c", "hw_raise(s, H2WS_EVENT_CLOSED);",
              "if (cause != H2WS_CAUSE_CONNECTION_LOST || s->life.handle != HW_HELD) \\g<0>"),
        Fault("a second closed event", "h2/connection.c",
              "hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, error);",
              "\\g<0> hw_raise(s, H2WS_EVENT_CLOSED);"),
    ],
    "The host uses a closed stream": [
        Fault("a write is swallowed", "h2/outbox.c",
              "s->out.bodiless && s->state != HW_CLOSED) { return (ptrdiff_t)size;",
              "s->out.bodiless || s->state == HW_CLOSED) { return (ptrdiff_t)size;"),
        Fault("what arrived is dropped", "h2/stream.c", "hw_outbox_drop(s);",
              "\\g<0> if (cause == H2WS_CAUSE_PEER_RESET) hw_buffer_clear(&c->env, &s->in.bytes);"),
    ],
    "The host releases a stream": [
        Fault("a finished response is reset", "h2/connection.c",
              "s->out.offered : s->out.stage < HW_OUT_ENDS", "s->out.offered : 1"),
        Fault("an unfinished one is left open", "h2/connection.c", "release_response(s);", ""),
    ],
    "RST_STREAM comes with the opening HEADERS": [
        Fault("the host sees the request", "h2/stream.c", "bool deliverable =",
              "\\g<0> cause == H2WS_CAUSE_PEER_RESET ||"),
    ],
    "HEADERS comes on a closed id": [
        Fault("the block is not decoded", "h2/receive/block.c",
              "decode(c, block, size, 0, &none);", ""),
        Fault("the stream is reset", "h2/receive/block.c", "past == HW_PAST_IGNORED) {",
              "\\g<0> hw_control_reset(&c->env, &c->control, id, H2WS_STREAM_CLOSED);"),
        Fault("a lower id is served", "h2/receive/block.c", "if (hw_id_is_idle(&c->table, id)",
              "\\g<0> || hw_past_of(&c->table, id) == HW_PAST_SKIPPED"),
        Fault("a promised id closes odd ones", "h2/receive/block.c",
              "if (hw_id_is_idle(&c->table, id)", "\\g<0> && id > c->table.last_id[0]"),
    ],
    "HEADERS comes on a half-closed stream": [
        Fault("it is dropped", "h2/receive/block.c", "} else if (!hw_stream_may_receive(s)) {",
              "\\g<0> discard(c, block, size); } else if (0) {"),
    ],
    "DATA follows the peer's END_STREAM": [
        Fault("no error if the response won", "h2/receive/data.c", "past == HW_PAST_PEER_ENDED ||",
              ""),
        Fault("the reset is lost behind END_STREAM", "h2/stream.c", "hw_control_reset(",
              "if (error != H2WS_STREAM_CLOSED || s->out.stage != HW_OUT_ENDS) \\g<0>"),
    ],
    "Other frames race with a reset": [
        Fault("DATA is an error", "h2/receive/data.c", "past == HW_PAST_PEER_ENDED ||",
              "\\g<0> past == HW_PAST_PEER_RESET ||"),
        Fault("a byte of credit leaks", "h2/receive/data.c", "data_on_closed_stream(c);",
              "\\g<0> c->flow.receive_window++;"),
    ],
    "Strict mode is on": [
        Fault("late HEADERS is dropped", "h2/receive/block.c", "!hw_option(c, H2WS_OPT_STRICT) ||",
              "\\g<0> past != HW_PAST_SKIPPED ||"),
        Fault("an id may go backwards", "h2/receive/block.c", "!hw_option(c, H2WS_OPT_STRICT) ||",
              "\\g<0> past == HW_PAST_SKIPPED ||"),
        Fault("late DATA is dropped", "h2/receive/data.c", "hw_option(c, H2WS_OPT_STRICT)", "0"),
    ],
    "A stream closed long ago, or by our own reset": [
        Fault("our reset counts as the peer's", "h2/stream.c", "&s->conn->control, s->id, error);",
              "\\g<0> hw_past_record(&s->conn->table, s->id, HW_PAST_PEER_RESET);"),
        Fault("an old id is judged by a new one", "h2/stream_table.c", "return remembered(t, id) ?",
              "return id & 1 ?"),
    ],
    "A PRIORITY frame is malformed or depends on itself": [
        Fault("it may depend on itself", "h2/receive/control.c",
              "hw_get31(payload) == c->reader.frame.id", "0"),
        Fault("it may be short", "h2/receive/control.c", "c->reader.frame.length == 5",
              "c->reader.frame.length >= 4"),
    ],
    "A body ends": [
        Fault("an empty DATA follows the last one", "h2/send.c", "bool ends = ends_after(s, size)",
              "bool ends = !size && ends_after(s, size)"),
        Fault("an empty DATA follows HEADERS", "h2/send.c", "final && ends_after(s, 0)", "0"),
    ],
    "GOAWAY arrives": [
        Fault("streams below its id close", "h2/ending.c", "s->id > last_id", "s->id >= last_id"),
        Fault("streams above its id stay", "h2/ending.c", "s->id > last_id", "0"),
        Fault("a new stream is opened", "h2/request.c", "c->server || !hw_conn_may_open(c)",
              "c->server || (!hw_conn_may_open(c) && !c->ending.peer_going)"),
        Fault("a finished stream gets credit", "h2/stream.c",
              "s->life.peer_ended = true; hw_flow_stop(s);", "s->life.peer_ended = true;"),
    ],
    "The transport is closed for writing": [
        Fault("input is no longer delivered", "h2/ending.c",
              "if (!hw_stream_may_receive(s) || hw_stream_is_released(s))", "if (1)"),
        Fault("output goes on", "h2/send.c", "c->ending.write_closed || size <", "size <"),
    ],
    "The client falls silent": [
        Fault("a withheld request is not timed", "h2/timer.c",
              "if (withheld) { time_out(s, false);", "if (withheld) {"),
        Fault("a shut window is not timed", "h2/scheduler.c", "if (shut &&", "if (0 &&"),
        Fault("a stalled WebSocket is not timed", "h2/websocket.c",
              "s->out.wants_room && s->timeouts.stalls", "0"),
        Fault("an idle connection is not timed", "h2/ending.c",
              "c->ending.stage == HW_RUNNING && idle &&", "0 &&"),
    ],
    "A connection error occurs": [
        Fault("streams stay open", "h2/ending.c", "hw_stream_close(s, cause, error);",
              "if (!error) \\g<0>"),
        Fault("a second GOAWAY", "h2/ending.c", "if (!c->ending.dead) { c->ending.error = error;",
              "if (1) { c->ending.error = error;"),
    ],
}

WEBSOCKET_RULES = {
    "A WebSocket ends": [
        Fault("a Close lands inside a frame", "ws/way.c",
              "way->scanner.left || way->scanner.held_size ?", "way->scanner.held_size ?"),
        Fault("a Close lands inside a header", "ws/way.c",
              "way->scanner.left || way->scanner.held_size ?", "way->scanner.left ?"),
        Fault("a second Close", "ws/relay.c",
              "way->said_close = true; way->stage = HW_WAY_CLOSED;", "way->said_close = true;"),
        Fault("no Close after a reset", "ws/relay.c", "say_goodbye_for_client(r);", ""),
        Fault("messages are lost in a reset", "h2/stream.c", "hw_outbox_drop(s);",
              "\\g<0> hw_buffer_clear(&c->env, &s->in.bytes);"),
        Fault("END_STREAM does not wait for the client's Close", "ws/relay.c",
              "!awaits_answer ||", "1 ||"),
        Fault("a half-closed stream stays", "h2/websocket.c",
              "hw_stream_reset(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);", ""),
    ],
    "A tunnel's client passes the message rate": [
        Fault("no event lets a message go", "h2/websocket.c",
              "hw_rate_deadline(&r->rate) <= hw_now(&s->conn->env)", "0"),
        Fault("the end overtakes messages that wait", "h2/websocket.c",
              "s->websocket == HW_WS_OPEN && hw_buffer_size(&s->in.bytes)", "0"),
    ],
    "A tunnel carries what is no frame": [
        Fault("a long write behind a Close is dropped", "ws/way.c", "is_sealed(r, HW_DOWN(r))",
              "HW_DOWN(r)->stage >= HW_WAY_CLOSED"),
        Fault("strict mode lets it pass", "h2/websocket.c", "hw_option(s->conn, H2WS_OPT_STRICT)",
              "false"),
    ],
}

RELAY_RULES = {
    "Bytes pass a bare relay": [
        Fault("a header that was split is lost", "ws/way.c", "passes && withheld ?", "0 ?"),
        Fault("a header waits with no rule to check", "ws/way.c",
              "HW_WS_NOTHING && guarded &&", "HW_WS_NOTHING &&"),
        Fault("an odd frame is judged", "ws/way.c", "scanner->lenient = !is_strict(r);", ""),
        Fault("a message over the limit passes", "ws/way.c", "check_size(r, way);", ""),
        Fault("a closing socket is not timed", "ws/relay.c",
              "r->active_at + (backends_turn ? BACKEND_PATIENCE : PATIENCE)", "H2WS_NEVER"),
    ],
    "A bare relay becomes a pipe": [
        Fault("a limit is escaped", "ws/way.c", "is_strict(r) || is_limited(r, way);",
              "is_strict(r);"),
        Fault("what follows a Close is dropped", "ws/way.c",
              "(is_strict(r) && !is_limited(r, way))", "1"),
        Fault("a Close ends it", "ws/relay.c", "(r->closer && !r->piped)", "r->closer"),
        Fault("a drain does not end it", "ws/drain.c", "(HW_DOWN(r)->said_close && !r->piped)",
              "r->piped"),
    ],
    "A drain reaches a bare relay": [
        Fault("the client gets 1001", "ws/drain.c", "HW_WS_RESTART", "HW_WS_GOING_AWAY"),
        Fault("an abrupt one sends its code", "ws/way.c", "heard &= way->close_due != H2WS_ABRUPT;",
              ""),
        Fault("the client's messages are dropped", "ws/drain.c",
              "r->drain.listening = !r->endpoint;", "hw_relay_owe_close(HW_UP(r), 1001);"),
        Fault("the backend gets no Close", "ws/drain.c",
              "hw_relay_owe_close(HW_UP(r), HW_WS_GOING_AWAY);", ""),
    ],
    "A client passes the message rate": [
        Fault("a Ping is free", "ws/rate.c", "opcode == H2WS_CLOSE", "opcode >= H2WS_CLOSE"),
        Fault("a fragment counts", "ws/rate.c", "opcode == HW_WS_CONTINUATION ||", ""),
        Fault("a quiet client saves without end", "ws/rate.c", "LONGEST_WAIT : 0;",
              "LONGEST_WAIT : LONGEST_SAVING;"),
        Fault("no timer lets a message go", "ws/relay.c", "hw_rate_deadline(&r->rate)",
              "H2WS_NEVER"),
        Fault("it is not closed", "ws/way.c", "check_rate(r, way, piece->opcode);", ""),
        Fault("broken framing escapes it", "ws/way.c", "(r->rules.max_message || r->rules.rate)",
              "(r->rules.max_message || (r->rules.rate && !r->rules.rate_closes))"),
        Fault("it is blamed for being held back", "ws/relay.c", "r->held_back || unsendable",
              "unsendable"),
    ],
}

UPGRADE_RULES = {
    "A WebSocket is on HTTP/1.1": [
        Fault("bytes overtake those that wait", "ws/upgrade.c",
              "size && !hw_buffer_size(&u->waiting[H2WS_TO_BACKEND])", "size"),
        Fault("bytes that pass as they lie have no rate", "ws/upgrade.c",
              "h2ws_relay_admit(&u->relay, slice.data, slice.size)", "slice.size"),
        Fault("a blocked socket is written to", "ws/upgrade.c", "H2WS_TO_BACKEND || u->blocked ||",
              "H2WS_TO_BACKEND ||"),
        Fault("the end overtakes the output", "ws/upgrade.c", "H2WS_RELAY_ENDING && !u->blocked",
              "H2WS_RELAY_ENDING"),
        Fault("a half-close ends it", "ws/upgrade.c", "&& u->relay.verdict != H2WS_RELAY_OPEN", ""),
        Fault("waiting for the rate is held against the client", "ws/upgrade.c",
              "held_back || hw_rate_is_waiting(&r->rate)", "held_back"),
        Fault("a drain does not listen behind the end", "ws/upgrade.c",
              "&& h2ws_relay_backend_ends(r)", ""),
        Fault("a missed Pong is logged otherwise than on HTTP/2", "ws/upgrade.c",
              "u->cause = H2WS_CAUSE_TIMEOUT;", ""),
        Fault("so is a client that leaves behind the end", "ws/upgrade.c",
              "&& u->relay.verdict < H2WS_RELAY_ENDED", ""),
    ],
}

POOL_RULES = {
    "A socket is placed": [
        Fault("keys are not told apart", "pool/route.c",
              "hw_link *bucket = bucket_of(pool, backend->key);",
              "h2ws_backend same = *backend; same.key.size = 0; backend = &same; \\g<0>"),
        Fault("the backend's limit is ignored", "pool/trunk.c",
              "hw_min(route->streams, trunk->conn->settings.peer_max_streams)", "1000"),
        Fault("nobody dials for one that left", "pool/channel.c",
              "route->dials--; hw_route_serve(route);", "route->dials--;"),
        Fault("a silent backend is awaited for ever", "pool/trunk.c", "hw_conn_give_up(c);", ""),
        Fault("a processed request is repeated", "pool/channel.c",
              "channel->route && is_safe_to_retry(channel)",
              "channel->route && (is_safe_to_retry(channel) || 1)"),
    ],
    "A shared socket ends": [
        Fault("it is reset at once", "pool/channel.c", "+ END_TIME;", ";"),
        Fault("its stream stays for ever", "pool/channel.c",
              "hw_trunk_reset(channel->trunk, channel->stream, H2WS_CANCEL);", ""),
        Fault("a freed one is notified", "pool/channel.c", "} else if (channel->end_by) {",
              "\\g<0> channel->pool->calls->notify(channel->user);"),
    ],
    "A neighbour stalls": [
        Fault("a throttled one is forgotten", "pool/health.c", "release_throttled(trunk);", ""),
        Fault("the culprit stays", "pool/health.c",
              "hw_trunk_reset(trunk, culprit, H2WS_CANCEL); h->strikes++;", ""),
        Fault("credit is returned late", "pool/channel.c",
              "channel->trunk && hw_linked(&channel->stream->flow.link)", "0"),
        Fault("a backend that is gone is not found", "pool/health.c", "h->pinged_at = now;", ""),
    ],
}


def first_failure(fault: Fault, objects: list[str], options: argparse.Namespace) -> str | None:
    pattern = r"\s+".join(map(re.escape, fault.passage.split()))
    text, count = re.subn(pattern, fault.replacement, Path("engine", fault.file).read_text())
    if count != 1:
        sys.exit(f"engine/{fault.file} has {count} passages, not one, that read: {fault.passage}")

    source, program = options.folder / "mutant.c", options.folder / "mutant"
    source.write_text(text)
    others = [name for name in objects if not name.endswith(f"engine/{fault.file[:-2]}.o")]
    subprocess.run([*shlex.split(options.compile), "-o", program, source, *others,
                    *options.libraries.split()], check=True)
    run = subprocess.run([program, *options.seeds], capture_output=True, text=True, check=False)
    found = re.search(r"(?:FAULT:|Assertion) (.*)\n(seed \d+)", run.stderr)
    return f"{found[2]}: {found[1]}" if found else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--compile", required=True)
    parser.add_argument("--libraries", required=True)
    parser.add_argument("--seeds", nargs=2, required=True)
    parser.add_argument("--simulation", nargs="+", required=True, metavar="OBJECT")
    parser.add_argument("--tunnels", nargs="+", required=True, metavar="OBJECT")
    parser.add_argument("--relays", nargs="+", required=True, metavar="OBJECT")
    parser.add_argument("--upgrades", nargs="+", required=True, metavar="OBJECT")
    parser.add_argument("--pools", nargs="+", required=True, metavar="OBJECT")
    parser.add_argument("--only", default="", metavar="PATTERN")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    outcomes = []
    for rules, objects in [(STREAM_RULES, options.simulation), (WEBSOCKET_RULES, options.tunnels),
                           (RELAY_RULES, options.relays), (UPGRADE_RULES, options.upgrades),
                           (POOL_RULES, options.pools)]:
        for rule, faults in rules.items():
            for fault in faults:
                if re.search(options.only, f"{rule}: {fault.name}"):
                    outcomes.append(first_failure(fault, objects, options))
                    print(f"{rule}: {fault.name}\n    {outcomes[-1] or 'MISSED'}", flush=True)
    print(f"{sum(map(bool, outcomes))} of {len(outcomes)} faults caught")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
