"""A WebSocket's end is logged and counted alike on a shared connection."""
# flake8: noqa: F401
from test_websocket_endings import check, pytestmark, test_by_the_client_the_backend_or_a_rule
