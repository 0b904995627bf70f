package Test::H2WS::Script;

# Plays both the client and the backend of nginx, a line at a time.
#
#   > HEADERS 1 END_STREAM GET / a=b   the client sends; adjacent ">" lines go in one write
#   < HEADERS 1 :status=200 !etag      the stream's next frame; fields not named are ignored
#   < DATA 1 END_STREAM "hello"
#   < BODY 1 "hello"                   any number of DATA frames, up to END_STREAM
#   > text "hi"      < close 1000      WebSocket frames on stream 1
#   < END_STREAM                       the end of that WebSocket's stream
#   < nothing        < EOF             no other frame comes; the same, and the connection ends
#   > EOF                              the client closes its connection
#   backend< request ~"^GET /"         the backend accepts a connection and reads a request head
#   backend> upgrade a=b               it answers 101, with the right Sec-WebSocket-Accept
#   backend> "bytes"                   also WebSocket frames and EOF, and the same with "backend<"
#   backend< nothing                   no connection or byte has come
#   reload                             nginx gets SIGHUP
#
# Strings have Perl's escapes, "ab"*3 repeats one, and ~"..." is a pattern. Every script ends with
# an unwritten "< nothing", so the frames that it lists are all that came.

use v5.32;
use warnings;

use Data::Dumper;
use IO::Select;
use List::Util qw(all any);
use Test::H2WS::Client;
use Test::H2WS::WebSocket;
use Test::More ();

sub new {
    my ($class, $port, $listener, $master_pid) = @_;
    return bless {
        client => $class->_connect($port),
        port => $port,
        listener => $listener,
        master_pid => $master_pid,
        unsent => '',
        tunnel => '',
    }, $class;
}

sub _connect {
    my (undef, $port) = @_;
    return Test::H2WS::Client->connect_to($port);
}

my $STRING = qr/"(?:\\.|[^"\\])*"/;

sub _words {
    my ($line) = @_;
    return map {
        /^~"(.*)"$/ ? qr/$1/m : s/($STRING)(?:\*(\d+))?/my $n = $2; eval($1) x ($n || 1)/ger
    } $line =~ /((?:$STRING|\S)+)/g;
}

sub _show {
    return Data::Dumper->new([\@_])->Terse(1)->Indent(0)->Useqq(1)->Dump =~ s/(.{900}).+/$1.../r;
}

sub _expect {
    my ($wanted, @got) = @_;
    return if @got == @$wanted
        && all { ref $wanted->[$_] ? $got[$_] =~ $wanted->[$_] : $got[$_] eq $wanted->[$_] }
               keys @got;
    die 'got ' . _show(@got) . "\n";
}

sub _expect_fields {
    my ($wanted, @got) = @_;
    my $is_field = qr/=|^!/;

    for my $field (grep { ref || /$is_field/ } @$wanted) {
        my $holds = ref $field ? any { $_ =~ $field } @got
            : $field =~ /^!(.*)/ ? do { my $absent = "$1="; all { index $_, $absent } @got }
            : any { $_ eq $field } @got;
        $holds or die 'got ' . _show(@got) . "\n";
    }
    return _expect([grep { !ref && !/$is_field/ } @$wanted], grep { !/=/ } @got);
}

sub _client_sends {
    my ($self, @words) = @_;

    if ($words[0] eq 'EOF') {
        $self->_flush;
        return delete($self->{client})->hang_up;
    }
    @words = ('DATA', 1, Test::H2WS::WebSocket::encode(1, @words))
        if Test::H2WS::WebSocket::is_opcode($words[0]);
    $self->{unsent} .= Test::H2WS::Client::encode(@words);
    return;
}

sub _flush {
    my ($self) = @_;
    $self->{client}->put($self->{unsent}) if length $self->{unsent};
    $self->{unsent} = '';
    return;
}

# The payload of the stream's next frame, which must be DATA, and whether it ends the stream.
sub _next_data {
    my ($self, $id) = @_;
    my @frame = $self->{client}->next_frame('DATA', $id);

    $frame[0] eq 'DATA' or die 'got ' . _show(@frame) . "\n";
    return $frame[-1], @frame == 4;
}

sub _take_from_tunnel {
    my ($self, $size) = @_;

    while (length $self->{tunnel} < $size) {
        die "the stream ended\n" if $self->{tunnel_ended};
        (my $bytes, $self->{tunnel_ended}) = $self->_next_data(1);
        $self->{tunnel} .= $bytes;
    }
    return substr $self->{tunnel}, 0, $size, '';
}

sub _unread_in_tunnel {
    my ($self) = @_;
    return grep { length } $self->{tunnel}, $self->{tunnel_ended} ? 'END_STREAM' : '';
}

sub _client_gets {
    my ($self, @words) = @_;
    my ($type, $id) = @words;

    return _expect([], $self->_unread_in_tunnel, $self->{client}->frames_until_quiet)
        if $type eq 'nothing';
    return _expect([], $self->_unread_in_tunnel, delete($self->{client})->frames_until_end)
        if $type eq 'EOF';
    return _expect(\@words, Test::H2WS::WebSocket::decode(0, sub { $self->_take_from_tunnel(@_) }))
        if Test::H2WS::WebSocket::is_opcode($type);

    if ($type eq 'END_STREAM') {
        my ($bytes, $ended) = delete $self->{tunnel_ended} ? ('', 1) : $self->_next_data(1);
        return _expect(['', 1], $self->{tunnel} . $bytes, $ended);
    }

    if ($type eq 'BODY') {
        my ($body, $ended) = ('', 0);
        until ($ended) {
            (my $bytes, $ended) = $self->_next_data($id);
            $body .= $bytes;
        }
        return _expect([$words[2]], $body);
    }

    my @frame = $self->{client}->next_frame($type, $id);

    # RFC 9113 6.7: a PING's payload is the sender's own, so the script need not know it.
    if ($type eq 'PING' && @words == 2) {
        _expect(['PING', 0, qr/^/], @frame);
        return $self->_client_sends('PING', 0, 'ACK', $frame[-1]);
    }
    return $type =~ /^(HEADERS|SETTINGS)$/ ? _expect_fields(\@words, @frame)
        : _expect(\@words, @frame);
}

sub _backend_sends {
    my ($self, $first, @words) = @_;
    my $backend = $self->{backend};

    return $backend->hang_up if $first eq 'EOF';
    return $backend->put(Test::H2WS::WebSocket::encode(0, $first, @words))
        if Test::H2WS::WebSocket::is_opcode($first);
    return $backend->put(join '', $first, @words) if $first ne 'upgrade';

    my ($key) = $self->{request} =~ /^sec-websocket-key: (\S+)/mi or die "no key came\n";
    return $backend->put(join "\r\n", 'HTTP/1.1 101 Switching Protocols', 'Upgrade: websocket',
                         'Connection: Upgrade',
                         'Sec-WebSocket-Accept: ' . Test::H2WS::WebSocket::accept_value($key),
                         (map { s/=/: /r } @words), '', '');
}

sub _let_nginx_catch_up {
    my ($self) = @_;
    $self->{client}->frames_until_quiet;
    return;
}

sub _backend_gets {
    my ($self, $first, @words) = @_;
    my $backend = $self->{backend};

    if ($first eq 'request') {
        push @{ $self->{earlier_backends} }, $backend;
        $self->{backend} = Test::H2WS::Peer->accept_from($self->{listener});
        $self->{request} = $self->{backend}->take_through("\r\n\r\n") =~ s/\r//gr;
        return _expect(\@words, ($self->{request}) x @words);
    }

    if ($first eq 'nothing') {
        $self->_let_nginx_catch_up;
        die "a connection came\n" if IO::Select->new($self->{listener})->can_read(0);
        die "bytes or their end came\n" if $backend && !$backend->is_quiet;
        return;
    }

    return $backend->at_end || die "more bytes came\n" if $first eq 'EOF';
    return _expect([$first, @words], Test::H2WS::WebSocket::decode(1, sub { $backend->take(@_) }))
        if Test::H2WS::WebSocket::is_opcode($first);
    return _expect([$first], $backend->take(length $first));
}

sub _reload {
    my ($self) = @_;
    kill HUP => $self->{master_pid}->() or die "cannot signal nginx: $!\n";
    return;
}

my %ACTIONS = (
    '>' => '_client_sends',
    '<' => '_client_gets',
    'backend>' => '_backend_sends',
    'backend<' => '_backend_gets',
    'reload' => '_reload',
);

sub _step {
    my ($self, $line) = @_;
    my ($action, @words) = _words($line);

    $self->_flush if $action ne '>';
    my $method = $ACTIONS{$action} // die "unknown action\n";
    $self->$method(@words);
    return;
}

# One test for each expectation. The script stops at the first line that fails.
sub run {
    my ($self, $name, $script) = @_;
    my @lines = grep { /^[^#]/ } split /\n/, $script;

    push @lines, '< nothing' unless grep { /^[<>] EOF/ } @lines;
    for my $line (@lines) {
        if (!eval { $self->_step($line); 1 }) {
            my $why = $@;
            Test::More::fail("$name - $line");
            return Test::More::diag($why);
        }
        Test::More::pass("$name - $line") if $line =~ /^\w*</;
    }
    return;
}

1;
