package Test::H2WS::WebSocket;

# RFC 6455 frames as lists of words: text "hi", binary MORE "a", continuation "b", close 1000.

use v5.32;
use warnings;

use Digest::SHA qw(sha1_base64);

my %OPCODES = (continuation => 0, text => 1, binary => 2, close => 8, ping => 9, pong => 10);
my %NAMES = reverse %OPCODES;

sub is_opcode {
    my ($word) = @_;
    return exists $OPCODES{$word};
}

sub accept_value {
    my ($key) = @_;
    return sha1_base64("${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11") . '=';
}

sub _mask {
    my ($key, $payload) = @_;
    return $payload ^. substr $key x (1 + length($payload) / 4), 0, length $payload;
}

sub encode {
    my ($masked, $name, @words) = @_;
    my $last = @words && $words[0] eq 'MORE' ? !shift @words : 1;
    my $payload = $name eq 'close' && @words ? pack('n', shift @words) : '';

    $payload .= join '', @words;

    my $size = length $payload;
    my ($short, $long) = $size < 126 ? ($size, '')
        : $size < 65536 ? (126, pack 'n', $size) : (127, pack 'Q>', $size);

    return pack('CC', $last << 7 | $OPCODES{$name}, $masked << 7 | $short) . $long
        . ($masked ? 'mask' . _mask('mask', $payload) : $payload);
}

# `$take` returns the next so many bytes. A Close frame's reason is left out.
sub decode {
    my ($masked, $take) = @_;
    my ($first, $second) = unpack 'CC', $take->(2);
    my $size = $second & 0x7f;

    $second >> 7 == $masked or die "the frame's mask bit is wrong\n";
    $size = $size == 126 ? unpack('n', $take->(2))
        : $size == 127 ? unpack('Q>', $take->(8)) : $size;

    my $name = $NAMES{$first & 0x7f} // die "unknown opcode or reserved bit in $first\n";
    my $payload = $masked ? _mask($take->(4), $take->($size)) : $take->($size);

    return $name, $first & 0x80 ? () : 'MORE', $name eq 'close' ? unpack('n', $payload) : $payload;
}

1;
