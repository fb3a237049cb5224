# Makes packages, subs and closures and frees them, so that each is where another was. All with the
# number N are in file N, and only lane N % 3 calls them.
use strict;

sub lane0 { $_[0]->() }
sub lane1 { $_[0]->() }
sub lane2 { $_[0]->() }

sub source {
    my ($number) = @_;
    return <<~"PERL";
        #line 1 g$number.pl
        package g$number;
        sub f$number { my \$turn = 0; \$turn++ while \$turn < 100_000 }
        f$number();
        my \$limit = 50_000;
        sub { my \$turn = 0; \$turn++ while \$turn < \$limit }->();
        PERL
}

$| = 1;
print "ready\n";
for (my $number = 10_000; ; ++$number) {
    main->can('lane' . $number % 3)->(sub { eval source($number); die $@ if $@ });
    my $package = delete $::{"g${number}::"};
    undef %$package;
}
