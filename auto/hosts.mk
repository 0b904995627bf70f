# Tests against the real nginx and httpd. They mostly wait, so several run at once.
# TESTS passes arguments to pytest: make test-hosts TESTS='-k "nginx and reload"'
JOBS ?= 8
SOAK_SECONDS ?= 600

# The folder of both modules; or of nginx's, and then of Apache's.
hosts_modules = H2WS_NGINX_MODULE=$(1)/ngx_http_h2ws_module.so \
    H2WS_APACHE_MODULE=$(or $(2),$(1))/mod_h2ws.so
PYTEST = /usr/bin/python3 -B -m pytest -q $(TESTS)

.PHONY: test-hosts test-sanitize test-threads test-browser test-h2spec soak

test-hosts: nginx apache ## run each scenario on nginx and on httpd
	$(call hosts_modules,$(BUILD)) $(PYTEST) -n $(JOBS) tests/hosts

test-sanitize: ## run test-hosts with both modules under ASan and UBSan
	$(MAKE) BUILD=$(BUILD)/hosts-asan SANITIZE=address,undefined CC=gcc CFLAGS='-O1 -g' nginx apache
	$(call hosts_modules,$(BUILD)/hosts-asan) H2WS_PRELOAD=$$(gcc -print-file-name=libasan.so) \
		$(PYTEST) -n $(JOBS) tests/hosts

test-threads: ## run the Apache half of test-hosts under ThreadSanitizer
	$(MAKE) BUILD=$(BUILD)/hosts-tsan SANITIZE=thread CC=gcc CFLAGS='-O1 -g' apache
	$(call hosts_modules,$(BUILD)/hosts-tsan) H2WS_PRELOAD=$$(gcc -print-file-name=libtsan.so) \
		$(PYTEST) -n 4 -k 'apache and not nginx' tests/hosts

$(BUILD)/node/node_modules: tests/browser/package.json
	@mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

test-browser: nginx apache $(BUILD)/node/node_modules ## drive Chromium and Firefox against both hosts
	$(call hosts_modules,$(BUILD)) NODE_PATH=$(abspath $(BUILD)/node/node_modules) \
		$(PYTEST) -n 2 --dist loadgroup tests/browser

test-h2spec: nginx apache ## run the h2spec program that H2SPEC names against both hosts
	$(if $(H2SPEC),,$(error set H2SPEC to the path of an h2spec program))
	$(call hosts_modules,$(BUILD)) H2SPEC=$(H2SPEC) $(PYTEST) -n 4 -rP tests/hosts/test_h2spec.py

soak: nginx apache ## load both hosts with mixed traffic, resets and reloads for SOAK_SECONDS
	$(call hosts_modules,$(BUILD)) SOAK_SECONDS=$(SOAK_SECONDS) \
		$(PYTEST) -n 4 -rP tests/hosts/test_soak.py tests/hosts/multiplex/test_two_tiers.py
