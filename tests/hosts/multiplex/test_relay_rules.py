"""The rules for WebSockets hold on a shared connection: the same tests, with another backend."""
# flake8: noqa: F401
from test_websocket_closing import *
from test_websocket_drain import *
from test_websocket_endings import *
from test_websocket_framing import *
from test_websocket_rate import *
from test_websocket_traffic import *
