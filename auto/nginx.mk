# An nginx source tree, or the folder of Debian's nginx-dev. Use one BUILD folder for each.
NGINX_SRC ?= /usr/share/nginx/src
# The flags of nginx's configure. nginx-dev lists those of its nginx in a bash array.
NGINX_FLAGS ?= $(if $(wildcard $(NGINX_SRC)/conf_flags), \
    $(shell bash -c '. $(NGINX_SRC)/conf_flags && echo "$${NGX_CONF_FLAGS[@]}"'), \
    --with-compat --with-http_ssl_module)

NGINX_LIBS ?= -lssl -lcrypto

NGINX_TREE = $(BUILD)/nginx
NGINX_CONFIGURED = $(NGINX_TREE)/objs/ngx_http_h2ws_module_modules.c
NGINX_INCLUDES = $(addprefix $(NGINX_TREE)/,objs src/core src/event src/event/modules \
    src/event/quic src/os/unix src/http src/http/modules src/http/v2 src/http/v3)
NGINX_SOURCES = $(wildcard ngx_module/*.c ngx_module/*/*.c)
NGINX_HEADERS = $(wildcard ngx_module/*.h ngx_module/*/*.h engine/*.h)
NGINX_OBJECTS = $(NGINX_SOURCES:%.c=$(BUILD)/%.o) $(NGINX_TREE)/modules.o
NGINX_COMPILE = $(CC) -Iengine -Ingx_module -fPIC $(WARNINGS) -Wno-unused-parameter $(SANITIZER_FLAGS) \
    $(addprefix -isystem ,$(NGINX_INCLUDES)) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

.PHONY: nginx
all: nginx
nginx: $(BUILD)/ngx_http_h2ws_module.so ## build the nginx module (auto/nginx-module builds it for another nginx)

$(NGINX_SRC)/src/core/nginx.h:
	@echo "$(NGINX_SRC) has no nginx headers: install nginx-dev, or set NGINX_SRC" >&2
	@exit 1

# configure writes into the folder that it runs in, so it gets one of links.
$(NGINX_CONFIGURED): config $(NGINX_SRC)/src/core/nginx.h
	rm -rf $(NGINX_TREE)
	mkdir -p $(NGINX_TREE)
	ln -s $(abspath $(NGINX_SRC)/auto $(NGINX_SRC)/src) $(NGINX_TREE)
	cd $(NGINX_TREE) && CC='$(CC)' CFLAGS= \
	    sh $(abspath $(firstword $(wildcard $(NGINX_SRC)/configure $(NGINX_SRC)/auto/configure))) \
	    $(strip $(NGINX_FLAGS)) --add-dynamic-module='$(CURDIR)' >configure.log 2>&1 || \
	    { tail configure.log >&2; rm -rf objs; exit 1; }

$(BUILD)/ngx_module/%.o: ngx_module/%.c $(NGINX_HEADERS) $(NGINX_CONFIGURED)
	@mkdir -p $(@D)
	$(NGINX_COMPILE)

$(NGINX_SOURCES:%=tidy/%): $(NGINX_CONFIGURED)

$(NGINX_TREE)/modules.o: $(NGINX_CONFIGURED)
	$(NGINX_COMPILE)

$(BUILD)/ngx_http_h2ws_module.so: $(NGINX_OBJECTS) $(BUILD)/libh2ws.a
	$(CC) -shared $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--exclude-libs,ALL,-Bsymbolic -o $@ $^ \
	    $(NGINX_LIBS)
