BUILD ?= build
CFLAGS ?= -O2 -g
# CI sets WERROR=-Werror; a user's newer compiler may warn without failing the build.
WARNINGS = -Wall -Wextra $(WERROR)
# SANITIZE=address,undefined or SANITIZE=thread, with a BUILD folder of its own.
SANITIZER_FLAGS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# The engine's assertions: on under a sanitizer, and with ASSERT=1.
ASSERT_FLAGS = $(if $(SANITIZE)$(ASSERT),-DHW_ASSERTIONS)

ENGINE_SOURCES = $(filter-out engine/examples/%,$(wildcard engine/*/*.c engine/*/*/*.c))
ENGINE_HEADERS = $(wildcard engine/*.h engine/*/*.h engine/*/*/*.h)
ENGINE_OBJECTS = $(ENGINE_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all help clean
all: $(BUILD)/libh2ws.a ## build the library and both modules

$(BUILD)/engine/%.o: engine/%.c $(ENGINE_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c11 -Iengine -fPIC -fvisibility=hidden $(WARNINGS) $(ASSERT_FLAGS) $(SANITIZER_FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/libh2ws.a: $(ENGINE_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

include $(wildcard auto/*.mk)

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | sort | expand -t 20

clean: ## remove what was built
	rm -rf $(BUILD)
