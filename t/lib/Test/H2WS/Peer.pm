package Test::H2WS::Peer;

# One end of a socket. Every wait has a limit, and dies when it passes.

use v5.32;
use warnings;

use IO::Select;

use constant PATIENCE => 20;

sub new {
    my ($class, $socket) = @_;
    return bless { socket => $socket, input => '' }, $class;
}

sub accept_from {
    my ($class, $listener) = @_;
    IO::Select->new($listener)->can_read(PATIENCE) or die "no connection came\n";
    return $class->new(scalar $listener->accept);
}

sub put {
    my ($self, $bytes) = @_;
    local $SIG{PIPE} = 'IGNORE';
    $self->{socket}->print($bytes) or die "cannot write: $!\n";
    return;
}

sub hang_up {
    my ($self) = @_;
    $self->{socket}->close;
    return;
}

# False at the end of the input.
sub _fill {
    my ($self) = @_;
    IO::Select->new($self->{socket})->can_read(PATIENCE) or die "nothing came\n";
    return sysread $self->{socket}, $self->{input}, 65536, length $self->{input};
}

sub at_end {
    my ($self) = @_;
    return $self->{input} eq '' && !$self->_fill;
}

sub is_quiet {
    my ($self) = @_;
    return $self->{input} eq '' && !IO::Select->new($self->{socket})->can_read(0);
}

sub take {
    my ($self, $size) = @_;
    $self->_fill or die "the connection ended\n" while length $self->{input} < $size;
    return substr $self->{input}, 0, $size, '';
}

sub take_through {
    my ($self, $mark) = @_;
    $self->_fill or die "the connection ended\n" while index($self->{input}, $mark) < 0;
    return $self->take(index($self->{input}, $mark) + length $mark);
}

1;
