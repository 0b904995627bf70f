#include "h2/frame.h"

#include "base/buffer.h"

const char *
hw_frame_name(unsigned type)
{
    static const char *const names[] = {"DATA",          "HEADERS",      "PRIORITY", "RST_STREAM",
                                        "SETTINGS",      "PUSH_PROMISE", "PING",     "GOAWAY",
                                        "WINDOW_UPDATE", "CONTINUATION"};

    if (type == HW_PRIORITY_UPDATE) {
        return "PRIORITY_UPDATE";
    }
    return type < HW_COUNT(names) ? names[type] : "unknown";
}

const char *
h2ws_error_name(uint32_t error)
{
    static const char *const names[] = {"NO_ERROR",
                                        "PROTOCOL_ERROR",
                                        "INTERNAL_ERROR",
                                        "FLOW_CONTROL_ERROR",
                                        "SETTINGS_TIMEOUT",
                                        "STREAM_CLOSED",
                                        "FRAME_SIZE_ERROR",
                                        "REFUSED_STREAM",
                                        "CANCEL",
                                        "COMPRESSION_ERROR",
                                        "CONNECT_ERROR",
                                        "ENHANCE_YOUR_CALM",
                                        "INADEQUATE_SECURITY",
                                        "HTTP_1_1_REQUIRED"};

    return error < HW_COUNT(names) ? names[error] : "unknown";
}

int
h2ws_match_preface(const void *data, size_t size)
{
    if (size && memcmp(data, HW_PREFACE, (size_t)hw_min(size, H2WS_PREFACE_SIZE)) != 0) {
        return H2WS_INVALID;
    }
    return size < H2WS_PREFACE_SIZE ? H2WS_AGAIN : H2WS_OK;
}
