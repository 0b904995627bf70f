# ROWS picks rows by their words, and then only prints: make bench ROWS='"1 KB file" latency'
.PHONY: bench
bench: nginx apache $(BUILD)/bench/load $(BUILD)/bench/backend ## measure, and rewrite the figures in the docs
	BUILD=$(BUILD) PYTHONPATH=tests/hosts /usr/bin/python3 -B tests/bench/bench.py $(ROWS)

$(BUILD)/bench/load $(BUILD)/bench/backend: $(BUILD)/bench/%: tests/bench/%.c $(BUILD)/libh2ws.a
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -Iengine $(WARNINGS) $(CFLAGS) -o $@ $(filter-out %.h,$^) -lssl -lcrypto
$(BUILD)/bench/load $(BUILD)/bench/backend: $(wildcard tests/codec/*.h)

tidy/tests/bench/%: TIDY_FLAGS += -D_GNU_SOURCE
