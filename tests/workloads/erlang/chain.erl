%% Spends all its time at the end of one chain of calls. Each caller has work left, since a tail
%% call leaves no frame.
-module(chain).
-export([main/0, order/2]).

main() ->
    spawn(fun() -> serve([3], 0) end),
    io:format("ready~n").

serve(Orders, Total) ->
    Sum = each(fun(N) -> 1 + ?MODULE:order(N, Total) end, Orders), % LINE serve
    serve(Orders, Sum band 255).

each(_, []) -> 0;
each(Fun, [Order | Rest]) -> Fun(Order) + each(Fun, Rest).

order(N, Total) ->
    try 'price of'(N + 7, Total) % LINE order
    catch throw:Thrown -> Thrown
    end.

'price of'(Depth, Total) -> 1 + down(Depth, Total).

down(0, Total) -> 1 + work(500000, Total);
down(Depth, Total) -> 1 + again(Depth - 1, Total). % LINE down

again(Depth, Total) -> 1 + down(Depth, Total).

%% A scheduler takes over after every 4,000 calls, so each does enough to make that rare.
-define(MIX(X), ((X * 31 + N) rem 65521)).
-define(MIX4(X), ?MIX(?MIX(?MIX(?MIX(X))))).
work(0, Total) -> Total;
work(N, Total) -> work(N - 1, ?MIX4(?MIX4(?MIX4(?MIX4(?MIX4(?MIX4(Total))))))). % LINE work
