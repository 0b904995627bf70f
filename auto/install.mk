# The shared library, h2ws-cat, and installing all that is built.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
NGINX_MODULES_DIR ?= $(PREFIX)/lib/nginx/modules
APACHE_MODULES_DIR ?= $(PREFIX)/lib/apache2/modules
OBJCOPY ?= objcopy

VERSION := $(shell sed -n 's/.*define H2WS_VERSION "\(.*\)"/\1/p' engine/h2ws.h)
# Raised only when a program built for the last release would break.
SONAME = libh2ws.so.0
SHARED_LIBRARY = libh2ws.so.$(VERSION)
CLIENT_SOURCES = $(wildcard client/*.c)

.PHONY: library client install install-library install-client install-nginx install-apache
all: library client
library: $(BUILD)/public/libh2ws.a $(BUILD)/$(SHARED_LIBRARY) ## build libh2ws, static and shared
client: $(BUILD)/h2ws-cat ## build h2ws-cat

$(BUILD)/$(SHARED_LIBRARY): $(ENGINE_OBJECTS)
	$(CC) -shared -Wl,-soname,$(SONAME) $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcrypto

# The copy that is installed is one object with its internal names made local, so that they cannot
# clash with a program's.
$(BUILD)/public/libh2ws.a: $(ENGINE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -r -nostdlib -o $(@D)/h2ws.o $^
	$(OBJCOPY) --wildcard --localize-symbol='hw_*' $(@D)/h2ws.o
	$(AR) rcs $@ $(@D)/h2ws.o

$(BUILD)/h2ws-cat: $(CLIENT_SOURCES) client/cat.h $(BUILD)/libh2ws.a
	$(CC) -std=c11 -D_GNU_SOURCE -Iengine $(WARNINGS) $(SANITIZER_FLAGS) $(CPPFLAGS) $(CFLAGS) \
	    $(LDFLAGS) -o $@ $(filter-out %.h,$^) -lssl -lcrypto

tidy/client/%: TIDY_FLAGS += -D_GNU_SOURCE

install: install-library install-client install-nginx install-apache ## install it all under PREFIX, in DESTDIR

install-library: library ## install libh2ws, its headers and h2ws.pc
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' engine/*.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/public/libh2ws.a $(BUILD)/$(SHARED_LIBRARY)
	ln -sf $(SHARED_LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libh2ws.so'
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' auto/h2ws.pc.in \
	    | sed 's|@VERSION@|$(VERSION)|' \
	    | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/h2ws.pc'

install-client: client ## install h2ws-cat
	install -D -t '$(DESTDIR)$(BINDIR)' $(BUILD)/h2ws-cat
	install -D -m 644 -t '$(DESTDIR)$(MANDIR)/man1' client/h2ws-cat.1

install-nginx: nginx ## install the nginx module in NGINX_MODULES_DIR
	install -D -m 644 -t '$(DESTDIR)$(NGINX_MODULES_DIR)' $(BUILD)/ngx_http_h2ws_module.so

install-apache: apache ## install the Apache module in APACHE_MODULES_DIR
	install -D -m 644 -t '$(DESTDIR)$(APACHE_MODULES_DIR)' $(BUILD)/mod_h2ws.so
