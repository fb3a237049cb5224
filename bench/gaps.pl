# gaps.c in Perl: about as deep, and with the caches as cold.
use strict;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my $memory = "\1" x (64 << 20);
my @gaps;

sub frame0 {
    my ($end) = @_;
    my ($at, $before) = (0, clock_gettime(CLOCK_MONOTONIC));
    while ($before < $end) {
        $at = ($at + 1024) % length $memory;
        my $copy = substr $memory, $at, 1024;
        my $after = clock_gettime(CLOCK_MONOTONIC);
        push @gaps, $before, $after - $before if $after - $before > 2e-6;
        $before = $after;
    }
}

eval "sub frame$_ { frame${\ ($_ - 1)}(\@_) }" for 1 .. 20;
frame20(clock_gettime(CLOCK_MONOTONIC) + $ARGV[0]);
printf "%.0f %.0f\n", map { $_ * 1e9 } splice @gaps, 0, 2 while @gaps;
