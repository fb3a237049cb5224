# A profiler of Perl's own means: it asks `caller` at each tick of CPU time, and writes folded stacks
# to the file $ENV{SAMPLES}.
package Sampler;
use strict;
use Time::HiRes qw(setitimer ITIMER_PROF);

my %counts;

sub tick {
    my @subs;
    for (my $level = 1; my @frame = caller $level; ++$level) { unshift @subs, $frame[3] }
    ++$counts{join ';', '<main>', @subs};
}

$SIG{PROF} = \&tick;
setitimer(ITIMER_PROF, 0.004, 0.004);

END {
    setitimer(ITIMER_PROF, 0);
    open my $file, '>', $ENV{SAMPLES} or die $!;
    print $file "$_ $counts{$_}\n" for keys %counts;
}

1;
