"""The rules for WebSockets hold on a shared connection: the same tests, with another backend."""
# flake8: noqa: F401
from test_websocket_closing import *
from test_websocket_drain import (drain, test_a_client_that_keeps_sending_loses_no_message,
                                  test_the_close_comes_between_two_of_the_backends_frames)
from test_websocket_traffic import *
