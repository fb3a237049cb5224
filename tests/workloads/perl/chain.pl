# Spends its time under one chain of calls, which has each kind that the interpreter makes.
use strict;
use utf8;
use List::Util ();

package Pricing {
    sub work {
        my $sum = 0;
        $sum += $_ * $_ % 7 for 1 .. 4_000_000;  # LINE work
        return $sum;
    }

    sub descend {
        my ($depth) = @_;
        return $depth == 0 ? work() : descend($depth - 1);  # LINE descend
    }
}

package Price {
    use overload '""' => \&text;

    sub text { return Pricing::descend(19) }
}

package Café {
    sub fetch {
        my $price = bless {}, 'Price';
        eval {
            my $text = "$price";  # LINE eval
        };
    }

    sub audit { eval 'fetch(); 1' or die $@ }

    sub by_price { audit(); return 0 }

    sub orders {
        List::Util::first {
            my @sorted = sort { by_price() } 1, 2;
            0;
        } 1, 2;
    }
}

sub main {
    $| = 1;
    print "ready\n";
    Café::orders() while 1;  # LINE main
}

main();
