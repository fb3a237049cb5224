# A PSGI program. TROUBLE in the environment says what is wrong with it.
package Invoices;

use strict;
use warnings;
use IO::Handle;

my $trouble = $ENV{TROUBLE};

sub render_invoice {
    my ($rows) = @_;
    my $page = '';
    $page .= sprintf "<tr><td>%d</td><td>%.2f</td></tr>\n", $_, $_ * 1.19 for 1 .. $rows;
    return substr $page, 0, 4000;
}

sub append_audit {
    my ($page) = @_;
    open my $audit, '>', "/data/audit-$$" or die $!;
    for my $row (split /\n/, $page) {
        print {$audit} $row x 200;
        $audit->flush;
        $audit->sync;
    }
    return close $audit;
}

sub {
    my $page = render_invoice($trouble eq 'run-queue' ? 20_000 : 200);
    append_audit($page) if $trouble eq 'disk';
    return [200, ['Content-Type' => 'text/html'], [$page]];
};
