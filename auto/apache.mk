# The Apache module. APXS names the apxs of another httpd.
APXS ?= apxs

APACHE_SOURCES = $(wildcard apache_module/*.c apache_module/*/*.c)
APACHE_OBJECTS = $(APACHE_SOURCES:%.c=$(BUILD)/%.o)
APACHE_INCLUDES = $(foreach name,INCLUDEDIR APR_INCLUDEDIR APU_INCLUDEDIR,$(shell $(APXS) -q $(name)))
# Asked once, and only when a recipe needs it. Hooks have the signatures that httpd gives them.
APACHE_FLAGS = $(eval APACHE_FLAGS := -std=gnu11 -Wno-unused-parameter -Iengine -Iapache_module \
	$(addprefix -isystem ,$(APACHE_INCLUDES)) $(shell $(APXS) -q EXTRA_CPPFLAGS))$(APACHE_FLAGS)

.PHONY: apache apxs-found
all: apache
apache: $(BUILD)/mod_h2ws.so ## build the Apache module

apxs-found:
	@command -v $(APXS) >/dev/null || \
	{ echo "$(APXS) not found: install apache2-dev, or name it with APXS=" >&2; exit 1; }

$(BUILD)/apache_module/%.o: apache_module/%.c $(wildcard apache_module/*/*.h engine/*.h) | apxs-found
	@mkdir -p $(@D)
	$(CC) -pthread -fPIC -fvisibility=hidden $(WARNINGS) $(APACHE_FLAGS) $(SANITIZER_FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/mod_h2ws.so: $(APACHE_OBJECTS) $(BUILD)/libh2ws.a
	$(CC) -shared -pthread $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--exclude-libs,ALL -o $@ $^ -lcrypto
