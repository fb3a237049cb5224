# Runs the sub that is named, in a thread for each if there are several.
use strict;
use List::Util ();
use Sub::Util ();

sub spin { my $sum = 0; $sum += $_ for 1 .. 100_000; return $sum }

sub first_lane { spin() while 1 }

sub second_lane { spin() while 1 }

sub forked {
    if (fork) { first_lane() } else { print "forked\n"; second_lane() }
}

# Each call is a few instructions long, so samples fall where frames come and go.
sub tiny { $_[0] + 1 }

sub small { tiny($_[0]) + tiny(1) }

sub by_number { $a <=> $b }

sub jumping { goto &tiny }

sub brief_calls {
    while (1) {
        small($_), jumping($_) for 1 .. 100;
        eval { die "no\n" } for 1 .. 20;
        List::Util::first { tiny($_) < 0 } 1 .. 100;
        my @sorted = sort by_number map { $_ * 7 % 31 } 1 .. 30;
    }
}

package Tied {
    sub TIESCALAR { bless [] }

    sub FETCH { eval { 1 }; main::spin() }

    sub DESTROY { main::spin() }
}

sub hooks {
    my sub lexical { spin() }
    local $SIG{USR1} = sub { spin() };
    my @named = map { my $name = $_; Sub::Util::set_subname($name, sub { spin(); $name }) }
        qw(Made::one Made::two);
    while (1) {
        tie my $value, 'Tied';
        my $copy = $value;
        kill USR1 => $$;
        lexical();
        "a" =~ /a(?{ spin() })/;
        $_->() for @named;
    }
}

sub nest { $_[0] == 0 ? first_lane() : List::Util::first { nest($_) } $_[0] - 1 }

sub nested { nest(100) }

# The outer file is still being compiled while the inner one runs.
sub loading {
    my %files = ('Outer.pm' => "package Outer;\n\nuse Inner;\n1;\n",
                 'Inner.pm' => "package Inner;\nmain::first_lane();\n");
    unshift @INC, sub { my $text = $files{$_[1]} // return; \"#line 1 /lib/$_[1]\n$text" };
    require Outer;
}

sub nap { sleep 1000 }

sub serve {
    require IO::Socket::INET;
    IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1')->accept;
}

$| = 1;
my ($own, @others) = map { \&$_ } @ARGV;
if (@others) {
    require threads;
    threads->create($_) for @others;
}
print "ready\n";
$own->();
