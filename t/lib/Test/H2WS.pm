package Test::H2WS;

# Test::Nginx::Socket with the module loaded and "h2ws on", and three more sections:
#
#   --- frames      a script for one HTTP/2 connection and its backend (see Test::H2WS::Script)
#   --- websocket   the same, after a handshake that opens stream 1 as a WebSocket to /ws
#   --- upgrade     a script for a WebSocket to /ws on HTTP/1.1, after its handshake
#
# A block without any is an ordinary HTTP/1.1 block. /app and /ws are proxied to the script's
# backend. Any error log line of level "warn" or above, up to nginx's exit, fails the block unless
# its "--- error_log" names it.

use File::Temp ();

# Test::Nginx reads this as it loads. A folder for each file lets files run side by side.
BEGIN {
    our $Folder = File::Temp->newdir('h2ws-t-XXXXXX', TMPDIR => 1);
    $ENV{TEST_NGINX_SERVROOT} //= "$Folder/servroot";
}

use Test::Nginx::Socket -Base;

use IO::Socket::INET;
use Test::H2WS::Script;
use Test::H2WS::Upgrade;

my $PROXIES = <<'END';
location /app {
    proxy_pass http://127.0.0.1:$TEST_NGINX_BACKEND_PORT;
}
location /ws {
    proxy_pass http://127.0.0.1:$TEST_NGINX_BACKEND_PORT;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection upgrade;
}
END

my $HANDSHAKE = <<'END';
> HEADERS 1 WEBSOCKET /ws
backend< request
backend> upgrade
< HEADERS 1 :status=200
END

my $UPGRADE = <<'END';
> upgrade /ws
backend< request
backend> upgrade
< upgrade
END

# Bound but not listening: nginx can take the port, and nothing else is given it between blocks.
our $Reserved = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'tcp', ReuseAddr => 1)
    or die "cannot reserve a port: $!";
server_port('127.0.0.1:' . $Reserved->sockport);
server_port_for_client($Reserved->sockport);
$ENV{TEST_NGINX_STREAM_PORT} = 0;    # unused, but otherwise computed from the address above

master_on();
log_level('info');
timeout(20);
no_shuffle();
no_long_string();

my $backend;

add_block_preprocessor(sub {
    my $block = shift;

    $backend = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 16)
        or die "cannot listen: $!";
    $ENV{TEST_NGINX_BACKEND_PORT} = $backend->sockport;
    $block->set_value(config => ($block->config // '') . $PROXIES);
    $block->set_value(http_config => "h2ws on; proxy_http_version 1.1;\n"
                                     . ($block->http_config // ''));
});

my $run_http1 = $Test::Nginx::Util::RunTestHelper;

$Test::Nginx::Util::RunTestHelper = sub {
    my $block = $_[0];
    my $script = defined $block->websocket ? $HANDSHAKE . $block->websocket
        : defined $block->upgrade ? $UPGRADE . $block->upgrade : $block->frames;
    my $player = defined $block->upgrade ? 'Test::H2WS::Upgrade' : 'Test::H2WS::Script';

    if (defined $script) {
        $player->new($Reserved->sockport, $backend, \&master_pid)->run($block->name, $script);
    } else {
        $run_http1->(@_);
    }

    # Leaked sockets and crashes in cleanup handlers are logged only as the worker exits.
    Test::Nginx::Util::kill_process(master_pid(), 1, $block->name);
    check_logs($block);
};

sub master_pid () {
    return Test::Nginx::Util::get_pid_from_pidfile('master') + 0;
}

sub log_lines () {
    open my $log, '<', server_root() . "/logs/$_[0]" or die "cannot read $_[0]: $!";
    return <$log>;
}

sub check_logs () {
    my $block = shift;
    my @lines = log_lines('error.log');
    my @expected = split /\n+/, $block->error_log // '';
    my @unexpected = grep {
        my $line = $_;
        $line =~ /\[(warn|error|crit|alert|emerg)\]|Sanitizer|runtime error/
            && !grep { index($line, $_) >= 0 } @expected;
    } @lines;

    Test::More::like(join('', @lines), qr/\Q$_/, $block->name . " - logs \"$_\"") for @expected;
    Test::More::is(join('', @unexpected), '', $block->name . ' - logs nothing else');
    Test::More::like(join('', @lines), qr/worker process \d+ exited with code 0/,
                     $block->name . ' - the worker exits by itself');
    Test::More::like(join('', log_lines('access.log')), qr/\Q$_/, $block->name . " - serves $_")
        for split /\n+/, $block->access_log // '';
}

1;
