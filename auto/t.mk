# Tests that need packages of another Debian suite: Test::Nginx, and a second version of each host.
TEST_NGINX = build/test-nginx
PROVE = prove -j4 -It/lib -I$(TEST_NGINX)/usr/share/perl5 $(or $(T),t)
NGINX_126 = build/nginx-1.26
OLDER_HTTPD = build/older-httpd

.PHONY: test-t test-nginx-1.26 test-older-httpd fetch-t fetch-nginx-1.26 fetch-older-httpd

fetch-t: $(TEST_NGINX)/fetched
fetch-nginx-1.26: $(NGINX_126)/fetched
fetch-older-httpd: $(OLDER_HTTPD)/fetched

$(TEST_NGINX)/fetched:
	auto/fetch-debian $(@D) unstable libtest-nginx-perl
	touch $@

test-t: nginx $(TEST_NGINX)/fetched ## run t/ on Test::Nginx; T=t/websocket.t picks a file
	TEST_NGINX_BINARY=/usr/sbin/nginx \
	TEST_NGINX_LOAD_MODULES=$(abspath $(BUILD))/ngx_http_h2ws_module.so $(PROVE)

$(NGINX_126)/fetched:
	auto/fetch-debian $(@D) trixie nginx nginx-dev
	touch $@

# Debian 13's Lua and Nchan modules need its C library, so their tests stay with the first nginx.
test-nginx-1.26: apache $(NGINX_126)/fetched ## run the nginx half of test-hosts on Debian 13's nginx
	$(MAKE) BUILD=$(NGINX_126) NGINX_SRC=$(NGINX_126)/usr/share/nginx/src nginx
	H2WS_NGINX=$(NGINX_126)/usr/sbin/nginx $(call hosts_modules,$(NGINX_126),$(BUILD)) \
		$(PYTEST) -n $(JOBS) -k 'nginx and not scripting' tests/hosts

$(OLDER_HTTPD)/fetched:
	. /etc/os-release && auto/fetch-debian $(@D) $$VERSION_CODENAME apache2-bin apache2-dev
	touch $@

# The differential test names the differences from the current mod_http2, not from this one.
test-older-httpd: nginx $(OLDER_HTTPD)/fetched ## run the Apache half of test-hosts without Debian's security updates
	$(MAKE) BUILD=$(OLDER_HTTPD) apache \
		APACHE_INCLUDES="$(OLDER_HTTPD)/usr/include/apache2 $$($(APXS) -q APR_INCLUDEDIR)"
	H2WS_APACHE=$(abspath $(OLDER_HTTPD))/usr/sbin/apache2 $(call hosts_modules,$(BUILD),$(OLDER_HTTPD)) \
		$(PYTEST) -n $(JOBS) -k 'apache and not differential' tests/hosts
