package Test::H2WS::Upgrade;

# A Test::H2WS::Script whose client has a WebSocket on HTTP/1.1. The backend's lines are the same.
#
#   > upgrade /ws    < upgrade         the request, and its 101
#   > text "hi"      < close 1000      WebSocket frames
#   > "bytes"        < "bytes"
#   > EOF            < EOF             < nothing

use v5.32;
use warnings;

use parent 'Test::H2WS::Script';

use IO::Socket::INET;
use Test::H2WS::Peer;
use Test::H2WS::WebSocket;

my $KEY = 'A' x 22 . '==';

sub _connect {
    my (undef, $port) = @_;
    my $socket = IO::Socket::INET->new("127.0.0.1:$port") // die "cannot connect: $!\n";
    return Test::H2WS::Peer->new($socket);
}

sub _client_sends {
    my ($self, $first, @words) = @_;

    return $self->SUPER::_client_sends('EOF') if $first eq 'EOF';
    $self->{unsent} .=
        $first eq 'upgrade'
        ? join "\r\n", "GET $words[0] HTTP/1.1", 'Host: localhost', 'Upgrade: websocket',
            'Connection: Upgrade', 'Sec-WebSocket-Version: 13', "Sec-WebSocket-Key: $KEY", '', ''
        : Test::H2WS::WebSocket::is_opcode($first)
        ? Test::H2WS::WebSocket::encode(1, $first, @words)
        : join '', $first, @words;
    return;
}

# Once nginx has answered another client, it has dealt with what this one had sent.
sub _let_nginx_catch_up {
    my ($self) = @_;
    my $other = $self->_connect($self->{port});

    $other->put("HEAD / HTTP/1.0\r\n\r\n");
    $other->take_through("\r\n\r\n");
    return;
}

sub _client_gets {
    my ($self, $first, @words) = @_;
    my $client = $self->{client};

    if ($first eq 'nothing') {
        $self->_let_nginx_catch_up;
        return $client->is_quiet || die "bytes or their end came\n";
    }
    return delete($self->{client})->at_end || die "more bytes came\n" if $first eq 'EOF';
    return Test::H2WS::Script::_expect([qr{^HTTP/1.1 101 }], $client->take_through("\r\n\r\n"))
        if $first eq 'upgrade';
    return Test::H2WS::Script::_expect([$first, @words],
        Test::H2WS::WebSocket::is_opcode($first)
        ? Test::H2WS::WebSocket::decode(0, sub { $client->take(@_) })
        : $client->take(length $first));
}

1;
