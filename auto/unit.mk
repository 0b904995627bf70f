# The engine's unit tests, their coverage, and the engine's benchmark.
# ONLY='*goaway*' runs the tests whose names match.

UNIT_OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c))
UNIT_FLAGS = -std=c11 -D_DEFAULT_SOURCE -Iengine $(WARNINGS) $(SANITIZER_FLAGS) $(CPPFLAGS)

$(BUILD)/tests/unit/%.o: tests/unit/%.c $(wildcard tests/unit/*.h tests/codec/*.h) $(ENGINE_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(UNIT_FLAGS) -g $(if $(filter test_%,$*),-O0,-O1) -c -o $@ $<

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(BUILD)/libh2ws.a
	$(CC) $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka -lnghttp2 -ljansson -lcrypto

.PHONY: run-unit test-unit test-unit-clang test-unit-32 test-coverage bench-engine

run-unit: $(BUILD)/unit-tests
	$< '$(or $(ONLY),*)'

test-unit: ## run the engine's unit tests under ASan and UBSan
	$(MAKE) BUILD=$(BUILD)/unit SANITIZE=address,undefined CFLAGS='-O1 -g' run-unit

test-unit-clang: ## run them built with clang
	$(MAKE) BUILD=$(BUILD)/unit-clang CC=clang SANITIZE=undefined run-unit

test-unit-32: ## run them as a 32-bit program
	$(MAKE) BUILD=$(BUILD)/unit-32 CC='$(CC) -m32' ASSERT=1 run-unit

test-coverage: ## run them, and fail if they reach under 95% of the engine's lines
	rm -rf $(BUILD)/coverage/engine
	$(MAKE) BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-O0 -g --coverage' run-unit
	gcovr --filter engine/ --print-summary --fail-under-line 95 $(BUILD)/coverage

$(BUILD)/bench-engine: $(wildcard tests/bench/engine* tests/codec/*.h) $(BUILD)/libh2ws.a
	$(CC) $(UNIT_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.h,$^) -lnghttp2 -lcrypto

bench-engine: $(BUILD)/bench-engine ## measure the engine alone, in memory, beside nghttp2
	@$<
