# The simulation, the WebSocket property tests and the fuzz targets. See docs/security.md.
SIM = $(BUILD)/sim
FUZZ = $(BUILD)/fuzz
SEEDS ?= 1 6000
TUNNEL_SEEDS ?= 1 10000
POOL_SEEDS ?= 1 2000
SIM_PROGRAMS = $(SIM)/simulate $(SIM)/tunnels $(SIM)/relays $(SIM)/upgrades $(SIM)/pools
FUZZ_TARGETS = server client hpack websocket relay upgrade pool
FUZZ_SECONDS ?= 1200

PROOF_FLAGS = -std=c11 -Iengine -DHW_ASSERTIONS -O1 -g $(WARNINGS) -fsanitize=address,undefined \
    -fno-sanitize-recover=all -fno-omit-frame-pointer
PROOF_HEADERS = $(ENGINE_HEADERS) $(wildcard tests/sim/*.h tests/fuzz/*.h *_module/*/*timers.h)
PROOF_LIBS = -lnghttp2 -lcrypto

# Both kinds of program share the tests' objects. Only the engine gives the fuzzer coverage.
sim_objects = $(patsubst %,$(SIM)/tests/sim/%.o,support $(1))
SIM_OBJECTS = $(call sim_objects,seeds wire ws_wire observer link host body messages probe silence audit sim)
TUNNEL_OBJECTS = $(call sim_objects,wire ws_wire ws_model ws_peer tunnel)
RELAY_OBJECTS = $(call sim_objects,ws_wire ws_model relay)
UPGRADE_OBJECTS = $(call sim_objects,ws_wire ws_model upgrade)
PROPERTY_OBJECTS = $(sort $(TUNNEL_OBJECTS) $(call sim_objects,seeds speaker tunnel_property))
RELAY_PROPERTY_OBJECTS = $(sort $(RELAY_OBJECTS) $(call sim_objects,seeds speaker relay_property))
UPGRADE_PROPERTY_OBJECTS = $(sort $(UPGRADE_OBJECTS) $(TUNNEL_OBJECTS) \
    $(call sim_objects,seeds speaker twins upgrade_property))
POOL_OBJECTS = $(call sim_objects,seeds wire observer pool_host pool_backend pool_property)
SIM_ENGINE = $(ENGINE_SOURCES:%.c=$(SIM)/%.o)
FUZZ_ENGINE = $(ENGINE_SOURCES:%.c=$(FUZZ)/%.o)

$(SIM)/%.o: %.c $(PROOF_HEADERS)
	@mkdir -p $(@D)
	clang $(PROOF_FLAGS) -c -o $@ $<

$(FUZZ)/%.o: %.c $(ENGINE_HEADERS)
	@mkdir -p $(@D)
	clang $(PROOF_FLAGS) -fsanitize=fuzzer-no-link -c -o $@ $<

$(SIM)/simulate: $(SIM_OBJECTS)
$(SIM)/tunnels: $(PROPERTY_OBJECTS)
$(SIM)/relays: $(RELAY_PROPERTY_OBJECTS)
$(SIM)/upgrades: $(UPGRADE_PROPERTY_OBJECTS)
$(SIM)/pools: $(POOL_OBJECTS)
$(SIM_PROGRAMS): $(SIM_ENGINE)
	clang $(PROOF_FLAGS) -o $@ $^ $(PROOF_LIBS)

.PHONY: test-sim mutants test-fuzz fuzz
test-sim: $(SIM_PROGRAMS) ## run the simulation and the WebSocket property tests
	$(SIM)/simulate $(SEEDS)
	$(SIM)/tunnels $(TUNNEL_SEEDS)
	$(SIM)/relays $(TUNNEL_SEEDS)
	$(SIM)/upgrades $(TUNNEL_SEEDS)
	$(SIM)/pools $(POOL_SEEDS)

mutants: test-sim ## break each stream rule in a copy of the engine, and see the simulation fail
	/usr/bin/python3 tests/sim/mutants.py --folder $(BUILD)/mutants --seeds $(SEEDS) \
	    --compile 'clang $(PROOF_FLAGS) -w' --libraries='$(PROOF_LIBS)' --only='$(ONLY)' \
	    --simulation $(SIM_OBJECTS) $(SIM_ENGINE) --tunnels $(PROPERTY_OBJECTS) $(SIM_ENGINE) \
	    --relays $(RELAY_PROPERTY_OBJECTS) $(SIM_ENGINE) \
	    --upgrades $(UPGRADE_PROPERTY_OBJECTS) $(SIM_ENGINE) --pools $(POOL_OBJECTS) $(SIM_ENGINE)

$(FUZZ)/server $(FUZZ)/client: tests/fuzz/connection.c $(call sim_objects,wire)
$(FUZZ)/server: ROLE = -DROLE=H2WS_SERVER
$(FUZZ)/client: ROLE = -DROLE=H2WS_CLIENT
$(FUZZ)/hpack: tests/fuzz/hpack.c $(call sim_objects)
$(FUZZ)/websocket: tests/fuzz/websocket.c $(TUNNEL_OBJECTS)
$(FUZZ)/relay: tests/fuzz/relay.c $(RELAY_OBJECTS)
$(FUZZ)/upgrade: tests/fuzz/upgrade.c $(UPGRADE_OBJECTS)
$(FUZZ)/pool: tests/fuzz/pool.c $(call sim_objects)
$(FUZZ_TARGETS:%=$(FUZZ)/%): $(FUZZ_ENGINE) $(PROOF_HEADERS)
	clang $(PROOF_FLAGS) -fsanitize=fuzzer $(ROLE) -o $@ $(filter-out %.h,$^) $(PROOF_LIBS)

tidy/tests/fuzz/%: TIDY_FLAGS += -DROLE=H2WS_SERVER

$(FUZZ)/seeds: tests/fuzz/seeds.py tests/hosts/harness/h2.py tests/hosts/harness/ws.py
	rm -rf $@
	PYTHONPATH=tests/hosts /usr/bin/python3 -B $< $@

# A failing input is saved as $(FUZZ)/TARGET-crash-*; give it to $(FUZZ)/TARGET to see it again.
run_fuzzer = $(FUZZ)/$* -max_len=4096 -timeout=60 -artifact_prefix=$(FUZZ)/$*- $(1) \
    $(FUZZ)/seeds/$* > $(FUZZ)/$*.log 2>&1 || { tail -n 60 $(FUZZ)/$*.log; exit 1; }; \
    echo "$*: $$(grep DONE $(FUZZ)/$*.log)"

test-fuzz: $(FUZZ_TARGETS:%=test-fuzz-%) ## run each fuzz target briefly, from the same inputs
test-fuzz-%: $(FUZZ)/% $(FUZZ)/seeds
	rm -rf $(FUZZ)/brief/$* && mkdir -p $(FUZZ)/brief/$*
	$(call run_fuzzer,-seed=1 -runs=10000 $(FUZZ)/brief/$*)

fuzz: $(FUZZ_TARGETS:%=fuzz-%) ## run each fuzz target for FUZZ_SECONDS, and keep what it finds
fuzz-%: $(FUZZ)/% $(FUZZ)/seeds
	mkdir -p $(FUZZ)/corpus/$*
	$(call run_fuzzer,-max_total_time=$(FUZZ_SECONDS) $(FUZZ)/corpus/$*)
