# shellcheck shell=bash
# What `checks` and `upgrade` share: their steps, and an echo backend on port 8080.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2; tail /tmp/apt.log /var/log/*/error.log >&2' ERR
set -o errtrace
cd /packages
ip link set lo up

apt() {
    apt-get -y --no-install-recommends "$@" >/tmp/apt.log 2>&1
}

eventually() {
    for _ in $(seq 200); do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    "$@"
}

refused() {
    ! "$@"
}

speaks() {
    [ "$(curl -ksf -o /dev/null -w '%{http_version}' https://localhost/)" = "$1" ]
}

echoes() {
    [ "$(echo hello | h2ws-cat -k -n 1 wss://localhost/ws/)" = hello ]
}

# A limit of 1k, on HTTP/1.1.
limits() {
    local said
    said=$(printf %1025s '' | h2ws-cat --http1.1 -n 1 ws://localhost/ws/ 2>&1) || true
    [ "$said" = 'h2ws-cat: closed with code 1009' ]
}

restart() {
    service "$1" stop >/dev/null
    service "$1" start >/dev/null
}

python3 -c '
import asyncio, websockets
async def echo(socket):
    async for message in socket:
        await socket.send(message)
async def main():
    async with websockets.serve(echo, "127.0.0.1", 8080):
        await asyncio.Future()
asyncio.run(main())' 2>/dev/null &
