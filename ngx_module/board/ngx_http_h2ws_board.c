/*
 * Shared memory, which outlives reloads. A worker has the counters and the seat that belong to its
 * process slot. Its counters outlive it.
 */
#include "board/ngx_http_h2ws_board.h"

typedef struct {
    ngx_pid_t writers[NGX_MAX_PROCESSES]; /* 0 if the part has none */
    h2ws_metrics parts[NGX_MAX_PROCESSES];
} ngx_http_h2ws_shared_t;

h2ws_board *ngx_http_h2ws_board;
h2ws_seat *ngx_http_h2ws_seat;

static ngx_event_t ngx_http_h2ws_orders;

static ngx_int_t
ngx_http_h2ws_init_metrics(ngx_shm_zone_t *zone, void *previous)
{
    ngx_slab_pool_t *pool = (ngx_slab_pool_t *)zone->shm.addr;

    zone->data = previous ? previous : ngx_slab_calloc(pool, sizeof(ngx_http_h2ws_shared_t));

    return zone->data ? NGX_OK : NGX_ERROR;
}

/* nginx keeps a zone only under the same tag, which a newer file of the module would not have. */
static void *
ngx_http_h2ws_find_tag(ngx_cycle_t *old_cycle, ngx_str_t *name)
{
    ngx_list_part_t *part;
    ngx_shm_zone_t *zone;
    ngx_uint_t i;

    for (part = &old_cycle->shared_memory.part; part; part = part->next) {
        for (i = 0, zone = part->elts; i < part->nelts; i++) {
            if (ngx_memn2cmp(zone[i].shm.name.data, name->data, zone[i].shm.name.len, name->len) ==
                0) {
                return zone[i].tag;
            }
        }
    }

    return &ngx_http_h2ws_module;
}

/*
 * The board is not in its zone, whose allocator would touch a part of it for every page. The zone
 * only hands its address on to a newer file of the module.
 */
static ngx_int_t
ngx_http_h2ws_init_board(ngx_shm_zone_t *zone, void *previous)
{
    static const h2ws_board_limits limits = {NGX_MAX_PROCESSES, H2WS_BOARD_SOCKETS,
                                             H2WS_BOARD_ZONES};

    ngx_shm_t shm = {.size = h2ws_board_size(&limits), .log = zone->shm.log};

    if (ngx_http_h2ws_board == NULL) {
        ngx_http_h2ws_board = previous;
    }

    if (ngx_http_h2ws_board == NULL && ngx_shm_alloc(&shm) == NGX_OK) {
        ngx_http_h2ws_board = h2ws_board_init(shm.addr, &limits);
    }

    zone->data = ngx_http_h2ws_board;

    return zone->data ? NGX_OK : NGX_ERROR;
}

static ngx_shm_zone_t *
ngx_http_h2ws_add_zone(ngx_conf_t *cf, ngx_str_t *name, size_t size, ngx_shm_zone_init_pt init)
{
    /* The slab allocator takes a few pages for itself. */
    ngx_shm_zone_t *zone = ngx_shared_memory_add(
        cf, name, size + 8 * ngx_pagesize, ngx_http_h2ws_find_tag(cf->cycle->old_cycle, name));

    if (zone) {
        zone->init = init;
    }

    return zone;
}

ngx_int_t
ngx_http_h2ws_add_shared_memory(ngx_conf_t *cf)
{
    static ngx_str_t metrics = ngx_string("h2ws_metrics");
    static ngx_str_t board = ngx_string("h2ws_board_" H2WS_BOARD_LAYOUT);

    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);

    mcf->metrics = ngx_http_h2ws_add_zone(cf, &metrics, sizeof(ngx_http_h2ws_shared_t),
                                          ngx_http_h2ws_init_metrics);

    if (mcf->metrics == NULL) {
        return NGX_ERROR;
    }

    return !mcf->configured || ngx_http_h2ws_add_zone(cf, &board, 0, ngx_http_h2ws_init_board)
               ? NGX_OK
               : NGX_ERROR;
}

static void
ngx_http_h2ws_look_for_orders(ngx_event_t *ev)
{
    h2ws_seat_expire(ngx_http_h2ws_seat);

    if (h2ws_seat_deadline(ngx_http_h2ws_seat) != H2WS_NEVER) {
        ngx_http_h2ws_set_deadline(ev, h2ws_seat_deadline(ngx_http_h2ws_seat));
    }
}

ngx_int_t
ngx_http_h2ws_take_seat(ngx_cycle_t *cycle)
{
    ngx_http_h2ws_main_conf_t *mcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_h2ws_module);
    h2ws_metrics counters = {{0}};
    ngx_http_h2ws_shared_t *shared;
    ngx_uint_t i;

    if (mcf == NULL) {
        return NGX_OK;
    }

    shared = mcf->metrics->data;

    /* A dead worker may have had this slot, or this process id. */
    for (i = 0; i < NGX_MAX_PROCESSES; i++) {
        if (shared->writers[i] &&
            (shared->writers[i] == ngx_pid || i == (ngx_uint_t)ngx_process_slot)) {
            if (ngx_http_h2ws_board) {
                h2ws_board_vacate(ngx_http_h2ws_board, i, shared->writers[i]);
            }

            shared->writers[i] = 0;
        }
    }

    ngx_http_h2ws_start_clock();
    ngx_http_h2ws_system.metrics = &shared->parts[ngx_process_slot];
    h2ws_metrics_add(&counters, ngx_http_h2ws_system.metrics, false);
    *ngx_http_h2ws_system.metrics = counters;
    shared->writers[ngx_process_slot] = ngx_pid;

    if (!mcf->configured) {
        return NGX_OK;
    }

    ngx_http_h2ws_orders = (ngx_event_t){.handler = ngx_http_h2ws_look_for_orders,
                                         /* nginx's debug log takes this for a connection. */
                                         .data = &cycle->connections[0],
                                         .log = cycle->log,
                                         .cancelable = 1};
    ngx_http_h2ws_seat = h2ws_seat_new(ngx_http_h2ws_board, ngx_process_slot, ngx_pid,
                                       mcf->generation, &ngx_http_h2ws_system, NULL);

    return ngx_http_h2ws_seat ? NGX_OK : NGX_ERROR;
}

void
ngx_http_h2ws_leave_seat(ngx_cycle_t *cycle)
{
    if (ngx_http_h2ws_seat) {
        h2ws_board_vacate(ngx_http_h2ws_board, ngx_process_slot, ngx_pid);
    }
}

h2ws_listing
ngx_http_h2ws_describe(ngx_http_request_t *r, void (*wake)(void *user), void *user)
{
    ngx_http_upstream_t *u = r->upstream;

    if (!ngx_http_h2ws_orders.timer_set) {
        ngx_add_timer(&ngx_http_h2ws_orders, 1);
    }

    return (h2ws_listing){.zone = ngx_http_h2ws_note_opening(r),
                          .client = r->connection->sockaddr,
                          .backend = u && u->upgrade ? u->peer.sockaddr : NULL,
                          .host = ngx_http_h2ws_text_of(r->headers_in.server),
                          .target = ngx_http_h2ws_text_of(r->unparsed_uri),
                          .wake = wake,
                          .user = user};
}

/* An old worker may run as another user. */
static ngx_flag_t
ngx_http_h2ws_is_running(ngx_pid_t pid)
{
    return pid && (kill(pid, 0) == 0 || ngx_errno != NGX_ESRCH);
}

void
ngx_http_h2ws_vacate_dead_workers(ngx_http_h2ws_main_conf_t *mcf)
{
    ngx_http_h2ws_shared_t *shared = mcf->metrics->data;
    ngx_uint_t i;
    ngx_pid_t pid;

    for (i = 0; i < NGX_MAX_PROCESSES; i++) {
        pid = shared->writers[i];

        if (pid && !ngx_http_h2ws_is_running(pid)) {
            h2ws_board_vacate(ngx_http_h2ws_board, i, pid);

            /* Before another program is given that id. */
            (void)__sync_bool_compare_and_swap(&shared->writers[i], pid, 0);
        }
    }
}

void
ngx_http_h2ws_add_workers(ngx_http_h2ws_main_conf_t *mcf, h2ws_page *page)
{
    ngx_http_h2ws_shared_t *shared = mcf->metrics->data;
    ngx_uint_t i;

    for (i = 0; i < NGX_MAX_PROCESSES; i++) {
        h2ws_page_add(page, &shared->parts[i], shared->writers[i]);
    }
}
