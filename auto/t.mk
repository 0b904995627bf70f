# Tests that need packages of another Debian suite: Test::Nginx, and a second nginx version.
TEST_NGINX = build/test-nginx
PROVE = prove -j4 -It/lib -I$(TEST_NGINX)/usr/share/perl5 $(or $(T),t)

.PHONY: test-t

$(TEST_NGINX)/fetched:
	auto/fetch-debian $(@D) unstable libtest-nginx-perl
	touch $@

test-t: nginx $(TEST_NGINX)/fetched ## run t/ on Test::Nginx; T=t/websocket.t picks a file
	TEST_NGINX_BINARY=/usr/sbin/nginx \
	TEST_NGINX_LOAD_MODULES=$(abspath $(BUILD))/ngx_http_h2ws_module.so $(PROVE)
