# A Mojolicious application, which runs under its own servers or under Starman.
use Mojolicious::Lite -signatures;

sub price ($number) { return {id => $number, name => "Item <$number>", price => $number * 7 % 31} }

get '/orders' => sub ($c) { $c->render('orders', items => [map { price($_) } 1 .. 100]) };

app->log->level('error');
app->start;

__DATA__
@@ orders.html.ep
% for my $item (@$items) {
<li><%= link_to $item->{name} => url_for->query(id => $item->{id}) %> <%= $item->{price} %>
% }
