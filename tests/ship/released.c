/* What a program that was built for 0.1.0 has compiled in. It need only compile. */
#include <h2ws.h>

#define KEPT(fact) _Static_assert(fact, #fact)
#define WORD sizeof(void *)
#define AT(type, member, words) KEPT(offsetof(type, member) == (words)*WORD)

/* The last of each run of numbers, which anything put in before it would move. */
KEPT(H2WS_OK == 0 && H2WS_BAD_UPGRADE + 6 == 0);
KEPT(H2WS_HTTP_1_1_REQUIRED == 13);
KEPT(H2WS_CAUSE_UNSUPPORTED == 9);
KEPT(H2WS_CLIENT == 1);
KEPT(H2WS_LOG_ERROR == 3);
KEPT(H2WS_OPT_TRACE == 11 && H2WS_OPT_BODY_TIMEOUT == 16 && H2WS_OPT_MAX_MESSAGE == 20);
KEPT(H2WS_EVENT_CLOSED == 3);
KEPT(H2WS_NO_BODY == 1 && H2WS_NO_TRAILERS == 2);
KEPT(H2WS_INFO_MESSAGES_OUT == 11);

/* The sizes of buffers that a program provides. */
KEPT(sizeof(char[H2WS_VARIABLE_SIZE]) <= 24 && sizeof(char[H2WS_METRICS_TEXT]) <= 8192);
KEPT(sizeof(char[H2WS_OUTPUT_MIN]) <= 32);

/* Records that a program allocates. */
KEPT(sizeof(h2ws_metrics) == 512);
KEPT(sizeof(h2ws_system) == 10 * WORD);
AT(h2ws_system, log, 4);
AT(h2ws_system, metrics, 5);
KEPT(sizeof(h2ws_field) == 4 * WORD);
KEPT(sizeof(h2ws_event) == 4 * WORD);
AT(h2ws_event, head, 3);
KEPT(sizeof(h2ws_gap) == 3 * WORD);
KEPT(sizeof(h2ws_message) == 8 + 2 * WORD);

/* The engine allocates this one, so it may grow at its end. */
AT(h2ws_head, fields, 8);
AT(h2ws_head, content_length, 10);
KEPT(offsetof(h2ws_head, websocket) == 10 * WORD + 13);
