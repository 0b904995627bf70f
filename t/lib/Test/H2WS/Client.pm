package Test::H2WS::Client;

# An HTTP/2 client that sends only what it is told to, with frames as lists of words.

use v5.32;
use warnings;

use parent 'Test::H2WS::Peer';

use IO::Socket::INET;
use List::Util qw(first pairmap);
use Protocol::HTTP2::Connection;
use Protocol::HTTP2::Constants qw(CLIENT);
use Protocol::HTTP2::HeaderCompression qw(headers_decode int_encode);

my @TYPES = qw(DATA HEADERS PRIORITY RST_STREAM SETTINGS PUSH_PROMISE PING GOAWAY WINDOW_UPDATE
               CONTINUATION);
my @ERRORS = qw(NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT
                STREAM_CLOSED FRAME_SIZE_ERROR REFUSED_STREAM CANCEL COMPRESSION_ERROR
                CONNECT_ERROR ENHANCE_YOUR_CALM);
my @SETTINGS = qw(- HEADER_TABLE_SIZE ENABLE_PUSH MAX_CONCURRENT_STREAMS INITIAL_WINDOW_SIZE
                  MAX_FRAME_SIZE MAX_HEADER_LIST_SIZE - ENABLE_CONNECT_PROTOCOL);
my %FLAGS = (END_STREAM => 0x1, ACK => 0x1, END_HEADERS => 0x4, PADDED => 0x8);

sub _number {
    my ($name, @names) = @_;
    return (first { $names[$_] eq $name } keys @names) // $name;
}

sub connect_to {
    my ($class, $port) = @_;
    my $self = $class->new(IO::Socket::INET->new("127.0.0.1:$port") // die "cannot connect: $!\n");

    $self->{hpack} = Protocol::HTTP2::Connection->new(CLIENT);
    $self->{frames} = [];
    $self->put("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" . encode(qw(SETTINGS 0)));
    $self->_receive;
    $self->put(encode(qw(SETTINGS 0 ACK)));
    return $self;
}

# "GET /path" stands for the pseudo-fields. "+name=value" adds a table entry and "@62" uses one.
sub _header_block {
    my @words = @_;

    if (@words && $words[0] =~ /^[A-Z]+$/) {
        my ($method, $path) = splice @words, 0, 2;
        unshift @words, ':scheme=http', ':authority=localhost', ":path=$path",
            $method eq 'WEBSOCKET'
            ? qw(:method=CONNECT :protocol=websocket sec-websocket-version=13)
            : ":method=$method";
    }

    return join '', map {
        /^@(\d+)$/ ? chr(0x80 | $1)
        : /^(\+?)(.+?)=(.*)$/s
        ? ($1 ? "\x40" : "\0") . int_encode(length $2) . $2 . int_encode(length $3) . $3
        : die "not a field: $_\n"
    } @words;
}

# A header block gets END_HEADERS unless it has the flag MORE. Other payloads are given as bytes.
sub encode {
    my ($type, $id, @words) = @_;
    my $is_block = $type =~ /^(HEADERS|CONTINUATION)$/;
    my $flags = $is_block ? $FLAGS{END_HEADERS} : 0;

    while (@words && ($FLAGS{$words[0]} || $words[0] eq 'MORE')) {
        $flags ^= $FLAGS{shift @words} // $FLAGS{END_HEADERS};
    }

    my $payload =
        $is_block ? _header_block(@words)
        : $type eq 'RST_STREAM' ? pack('N', _number($words[0], @ERRORS))
        : $type eq 'WINDOW_UPDATE' ? pack('N', @words)
        : $type eq 'GOAWAY' ? pack('NN', $words[0], _number($words[1], @ERRORS))
        : $type eq 'SETTINGS'
        ? pack('(nN)*', pairmap { _number($a, @SETTINGS), $b } map { split /=/ } @words)
        : join '', @words;

    return pack('NCN', length($payload) << 8 | _number($type, @TYPES), $flags, $id) . $payload;
}

sub _take_frame {
    my ($self) = @_;
    my ($length_and_type, $flags, $id) = unpack 'NCN', $self->take(9);
    return $TYPES[$length_and_type & 0xff], $flags, $id, $self->take($length_and_type >> 8);
}

sub _fields {
    my ($self, $flags, $id, $block) = @_;

    until ($flags & $FLAGS{END_HEADERS}) {
        (undef, $flags, undef, my $more) = $self->_take_frame;
        $block .= $more;
    }
    headers_decode($self->{hpack}, \$block, 0, length $block, $id) // die "bad header block\n";
    return pairmap { "$a=$b" } splice @{ $self->{hpack}->decode_context->{emitted_headers} };
}

sub _receive {
    my ($self) = @_;
    my ($type, $flags, $id, $payload) = $self->_take_frame;

    push @{ $self->{frames} }, [
        $type, $id,
        $flags & 1 ? ($id ? 'END_STREAM' : 'ACK') : (),
        $type eq 'HEADERS' ? $self->_fields($flags, $id, $payload)
        : $type eq 'RST_STREAM' ? $ERRORS[unpack 'N', $payload]
        : $type eq 'WINDOW_UPDATE' ? unpack('N', $payload)
        : $type eq 'GOAWAY' ? (unpack('N', $payload), $ERRORS[unpack 'x4 N', $payload])
        : $type eq 'SETTINGS' ? (pairmap { ($SETTINGS[$a] // $a) . "=$b" } unpack '(nN)*', $payload)
        : $payload
    ];
    return;
}

sub _remove {
    my ($self, $wanted) = @_;
    my $frames = $self->{frames};
    my $at;

    $self->_receive until defined($at = first { $wanted->(@{ $frames->[$_] }) } keys @$frames);
    return @{ splice @$frames, $at, 1 };
}

sub _is_routine {
    my ($type) = @_;
    return $type =~ /^(SETTINGS|WINDOW_UPDATE)$/;
}

# The next frame of a stream. SETTINGS and WINDOW_UPDATE are skipped unless `$type` names them.
sub next_frame {
    my ($self, $type, $id) = @_;
    return $self->_remove(sub {
        $_[1] == $id && (_is_routine($type) ? $_[0] eq $type : !_is_routine($_[0]));
    });
}

sub _leftovers {
    my ($self) = @_;
    return grep { !_is_routine(@$_) } @{ $self->{frames} };
}

# The frames that the script has not taken. It sends two PINGs, since the answer to the first may
# overtake frames that the server queued in the same turn of its event loop.
sub frames_until_quiet {
    my ($self) = @_;

    for (1 .. 2) {
        $self->put(encode(qw(PING 0 anymore?)));
        $self->_remove(sub { "@_" eq 'PING 0 ACK anymore?' });
    }
    return $self->_leftovers;
}

sub frames_until_end {
    my ($self) = @_;
    $self->_receive until $self->at_end;
    return $self->_leftovers;
}

1;
