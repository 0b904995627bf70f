/* Which code runs. A reload keeps a module that it finds loaded under the same file name. */
#include "ngx_http_h2ws.h"

void
ngx_http_h2ws_log_version(ngx_log_t *log)
{
    static ngx_file_uniq_t loaded;

    ngx_file_info_t file;
    Dl_info module;

    if (ngx_test_config) {
        return;
    }

    ngx_log_error(NGX_LOG_NOTICE, log, 0, "h2ws " H2WS_VERSION " is loaded");

    if (!dladdr(&loaded, &module) || ngx_file_info(module.dli_fname, &file) == NGX_FILE_ERROR) {
        return;
    }

    loaded = loaded ? loaded : ngx_file_uniq(&file);

    if (loaded != ngx_file_uniq(&file)) {
        ngx_log_error(NGX_LOG_ERR, log, 0,
                      "h2ws: \"%s\" has been replaced, but version " H2WS_VERSION " still runs: "
                      "upgrade nginx's binary with the USR2 signal, or restart it",
                      module.dli_fname);
    }
}
