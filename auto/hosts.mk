# Tests against the real nginx and httpd. They mostly wait, so several run at once.
# TESTS passes arguments to pytest: make test-hosts TESTS='-k "nginx and reload"'
JOBS ?= 8
HOSTS_ENV = H2WS_NGINX_MODULE=$(BUILD)/ngx_http_h2ws_module.so H2WS_APACHE_MODULE=$(BUILD)/mod_h2ws.so
PYTEST = $(HOSTS_ENV) /usr/bin/python3 -B -m pytest -q $(TESTS)

.PHONY: test-hosts

test-hosts: nginx apache ## run each scenario on nginx and on httpd
	$(PYTEST) -n $(JOBS) tests/hosts
