#include "http/rules.h"

static bool
is_alphanumeric(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/* RFC 3986 3.1. */
static bool
is_scheme(h2ws_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (!is_alphanumeric(c) && c != '+' && c != '-' && c != '.') {
            return false;
        }
    }
    return text.size && text.data[0] >= 'A';
}

/*
 * RFC 3986 3.2, without userinfo (RFC 9113 8.3.1). Unless `strict`, only what would end it in a URL
 * or a field is refused, and the host judges the rest.
 */
static bool
is_authority(h2ws_text text, bool strict)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (!is_alphanumeric(c) && c != '.' && !strchr(":-_[]~%!$&'()*+,;=", c) &&
            (strict || (uint8_t)c <= ' ' || strchr("/?#@\\\x7f", c))) {
            return false;
        }
    }
    return text.size > 0;
}

/* Only what would change an HTTP/1.1 request line is refused; the host parses the rest. */
static bool
is_path(h2ws_text text, h2ws_text method)
{
    if (hw_has_invisible(text)) {
        return false;
    }
    return (text.size && text.data[0] == '/') ||
           (hw_text_is(text, HW_TEXT("*")) && hw_text_is(method, HW_TEXT("OPTIONS")));
}

static h2ws_text
without_default_port(h2ws_text authority, h2ws_text scheme)
{
    h2ws_text port = HW_IS(scheme, "http") ? HW_TEXT(":80") : HW_TEXT(":443");
    if (authority.size > port.size &&
        hw_text_is((h2ws_text){authority.data + authority.size - port.size, port.size}, port)) {
        authority.size -= port.size;
    }
    return authority;
}

static void
note_mistake(hw_head_facts *facts, const char *mistake)
{
    if (!facts->mistake) {
        facts->mistake = mistake;
    }
}

static void
check_authority(hw_head_facts *facts, bool strict)
{
    h2ws_text *authority = &facts->pseudo[HW_AUTHORITY], scheme = facts->pseudo[HW_SCHEME];

    if (!authority->data) {
        *authority = facts->host;
    } else if (facts->host.data &&
               !hw_text_is_any_case(without_default_port(*authority, scheme),
                                    without_default_port(facts->host, scheme))) {
        note_mistake(facts, "a Host that differs from :authority");
    }
    if (!is_authority(*authority, strict)) {
        note_mistake(facts,
                     authority->data ? "an invalid authority" : "neither :authority nor Host");
        *authority = (h2ws_text){0};
    }
}

/* RFC 9113 8.3.1 and 8.5, RFC 8441 section 4. */
static const char *
check_request(hw_head_facts *facts, bool strict)
{
    const h2ws_text *p = facts->pseudo;

    if (!p[HW_METHOD].size) {
        return "no :method";
    }
    if (!hw_is_token(p[HW_METHOD])) {
        note_mistake(facts, "an invalid :method");
    }
    facts->connect = hw_text_is(p[HW_METHOD], HW_TEXT("CONNECT"));
    if (p[HW_PROTOCOL].data && !facts->connect) {
        return ":protocol without CONNECT";
    }

    if (facts->connect && !p[HW_PROTOCOL].data) {
        if (p[HW_SCHEME].data || p[HW_PATH].data || !p[HW_AUTHORITY].data) {
            return "CONNECT with :scheme or :path, or without :authority";
        }
    } else if (!is_scheme(p[HW_SCHEME])) {
        return "a missing or invalid :scheme";
    } else if (!p[HW_PATH].size) {
        return "no :path";
    } else if (!is_path(p[HW_PATH], p[HW_METHOD])) {
        note_mistake(facts, "an invalid :path");
    }
    check_authority(facts, strict);
    return NULL;
}

static const char *
check_response(hw_head_facts *facts)
{
    int64_t status =
        facts->pseudo[HW_STATUS].size == 3 ? hw_parse_number(facts->pseudo[HW_STATUS]) : -1;
    facts->status = (int)status;
    /* RFC 9113 8.6: there is no 101. */
    return status >= 100 && status != 101 ? NULL : "a missing or invalid :status";
}

static const char *
check_pseudo(const h2ws_field *f, hw_field_kind kind, hw_section section, hw_head_facts *facts)
{
    if (kind >= HW_PSEUDO_FIELDS || section != (kind == HW_STATUS ? HW_RESPONSE : HW_REQUEST)) {
        return "an unknown or misplaced pseudo-header";
    }
    if (facts->pseudo[kind].data) {
        return "a repeated pseudo-header";
    }
    facts->pseudo[kind] = f->value;
    facts->pseudo_count++;
    return NULL;
}

/* Returns the mistake that a field with a good name is, or NULL. */
static const char *
check_regular(const h2ws_field *f, hw_field_kind kind, hw_section section, hw_head_facts *facts)
{
    switch (kind) {
    case HW_HOP_BY_HOP:
        return "a connection-specific field";
    case HW_TE:
        return HW_IS(f->value, "trailers") ? NULL : "TE other than trailers";
    case HW_HOST:
        if (section == HW_RESPONSE) {
            return NULL;
        }
        if (facts->host.data || section == HW_TRAILERS) {
            return "a second Host";
        }
        facts->host = f->value;
        return NULL;
    case HW_CONTENT_LENGTH:
        /* RFC 9110 6.5.1: a host that merges trailers must not get framing from them. */
        if (facts->content_length >= 0 || section == HW_TRAILERS) {
            return "a second or trailing Content-Length";
        }
        facts->content_length = hw_parse_number(f->value);
        return facts->content_length < 0 ? "an invalid Content-Length" : NULL;
    case HW_PRIORITY_FIELD:
        facts->priority = f->value;
        return NULL;
    default:
        return NULL;
    }
}

/* The text is the head's own, so its NUL can move. Returns whether there was any white space. */
static bool
trim(h2ws_text *value)
{
    h2ws_text trimmed = hw_text_trim(*value);

    if (trimmed.size == value->size) {
        return false;
    }
    ((char *)trimmed.data)[trimmed.size] = '\0';
    *value = trimmed;
    return true;
}

/* Returns the fault in a field that is irregular. One that is none may yet lose its name. */
static const char *
check_syntax(h2ws_field *f, bool strict, hw_head_facts *facts)
{
    if (hw_has_line_break(f->value)) {
        return "a field value with CR, LF or NUL";
    }
    if (f->name.data[0] == ':') {
        return NULL;
    }

    hw_name_form form = hw_name_form_of(f->name);
    if (form == HW_NAME_ILLEGAL || (form != HW_NAME_TOKEN && strict)) {
        return "an invalid or upper-case field name";
    }
    if (trim(&f->value) && strict) {
        return "a field value with outer white space";
    }
    note_mistake(facts, form == HW_NAME_MISTYPED ? "an invalid field name" : NULL);
    f->name.size = form == HW_NAME_TOKEN ? f->name.size : 0;
    return NULL;
}

/* Returns the fault. A field that is no fault, yet may not be passed on, loses its name. */
static const char *
check_field(hw_head *head, size_t index, hw_section section, bool strict, hw_head_facts *facts)
{
    h2ws_field *f = &head->fields[index];
    hw_field_kind kind = head->kinds ? head->kinds[index] : hw_field_examine(f);
    const char *wrong;

    if (kind == HW_ORDINARY) {
        return NULL;
    }
    if (kind == HW_IRREGULAR) {
        if ((wrong = check_syntax(f, strict, facts)) || !f->name.size) {
            return wrong;
        }
        kind = hw_field_classify(f->name);
    }
    if (f->name.data[0] == ':') {
        return index == facts->pseudo_count ? check_pseudo(f, kind, section, facts)
                                            : "a pseudo-header after a regular field";
    }
    if ((wrong = check_regular(f, kind, section, facts))) {
        note_mistake(facts, wrong);
        f->name.size = 0;
    }
    return NULL;
}

const char *
hw_head_check(hw_head *head, hw_section section, bool strict, hw_head_facts *facts)
{
    size_t kept = 0;

    *facts = (hw_head_facts){.content_length = -1};
    for (size_t i = 0; i < head->view.count; i++) {
        const char *fault = check_field(head, i, section, strict, facts);
        if (fault) {
            return fault;
        }
        if (head->fields[i].name.size) {
            head->fields[kept++] = head->fields[i];
        }
    }
    head->view.count = kept;
    head->kinds = NULL;

    const char *fault = section == HW_REQUEST    ? check_request(facts, strict)
                        : section == HW_RESPONSE ? check_response(facts)
                                                 : NULL;
    return fault || (!strict && section == HW_REQUEST) ? fault : facts->mistake;
}

static h2ws_text
or_empty(h2ws_text text)
{
    return text.data ? text : HW_TEXT("");
}

void
hw_head_present(hw_head *head, const hw_head_facts *facts)
{
    h2ws_head *view = &head->view;
    size_t kept = 0;

    for (size_t i = facts->pseudo_count; i < view->count; i++) {
        const h2ws_field *f = &head->fields[i];
        if (f->value.data != facts->host.data &&
            !(facts->mistake && hw_field_classify(f->name) == HW_CONTENT_LENGTH)) {
            head->fields[kept++] = *f;
        }
    }
    view->count = kept;
    view->method = or_empty(facts->pseudo[HW_METHOD]);
    view->scheme = or_empty(facts->pseudo[HW_SCHEME]);
    view->authority = or_empty(facts->pseudo[HW_AUTHORITY]);
    view->path = or_empty(facts->pseudo[HW_PATH]);
    view->content_length = facts->mistake ? -1 : facts->content_length;
    view->mistake = facts->mistake;
    view->status = facts->status;
}

static bool
belongs_in_head(h2ws_text name)
{
    static const char *const names[] = {
        "authorization", "cache-control",       "cookie", "expect", "max-forwards",
        "pragma",        "proxy-authorization", "range",  "te"};

    for (size_t i = 0; i < HW_COUNT(names); i++) {
        if (strcmp(name.data, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

void
hw_trailers_sift(hw_head *trailers)
{
    size_t kept = 0;

    for (size_t i = 0; i < trailers->view.count; i++) {
        if (!belongs_in_head(trailers->fields[i].name)) {
            trailers->fields[kept++] = trailers->fields[i];
        }
    }
    trailers->view.count = kept;
}
