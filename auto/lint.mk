# auto/lint runs clang-tidy through make, which knows where each host's headers are.
TIDY_FLAGS = -std=gnu11 -Iengine -DHW_ASSERTIONS

tidy/ngx_module/%: TIDY_FLAGS += -Ingx_module $(addprefix -isystem ,$(NGINX_INCLUDES))
tidy/apache_module/% tidy/tests/hosts/%: TIDY_FLAGS += -Iapache_module -D_GNU_SOURCE \
    $(addprefix -isystem ,$(shell $(APXS) -q INCLUDEDIR) $(shell $(APXS) -q APR_INCLUDEDIR))

tidy/%: %
	clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics

.PHONY: lint
lint: ## run the linters
	auto/lint
