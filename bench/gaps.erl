%% gaps.c in Erlang: about as deep, and with the caches as cold.
-module(gaps).
-export([main/1]).

-define(BYTES, (64 bsl 20)).
-define(FRAME(Name, Below), Name(Memory, End) -> [Name | Below(Memory, End)]).

main([Seconds]) ->
    Memory = binary:copy(<<1:8192>>, ?BYTES div 1024),
    {time, Now} = lists:keyfind(time, 1, erlang:system_info(os_monotonic_time_source)),
    Start = erlang:monotonic_time(),
    Gaps = f22(Memory, Start + list_to_integer(Seconds) * 1000000000),
    io:put_chars([io_lib:format("~b ~b~n", [At - Start + Now, Length]) || {At, Length} <- Gaps]),
    halt().

f0(Memory, End) -> loop(Memory, End, 0, erlang:monotonic_time(), []).

loop(_, End, _, Before, Gaps) when Before >= End -> lists:reverse(Gaps);
loop(Memory, End, At, Before, Gaps) ->
    Next = touch(Memory, At, 8),
    case erlang:monotonic_time() of
        After when After - Before > 2000 ->
            loop(Memory, End, Next, After, [{Before, After - Before} | Gaps]);
        After -> loop(Memory, End, Next, After, Gaps)
    end.

touch(_, At, 0) -> At;
touch(Memory, At, Left) ->
    <<_:At/binary, Zero, _/binary>> = Memory,
    touch(Memory, (At + 64 + Zero) rem ?BYTES, Left - 1).

?FRAME(f1, f0). ?FRAME(f2, f1). ?FRAME(f3, f2). ?FRAME(f4, f3). ?FRAME(f5, f4).
?FRAME(f6, f5). ?FRAME(f7, f6). ?FRAME(f8, f7). ?FRAME(f9, f8). ?FRAME(f10, f9).
?FRAME(f11, f10). ?FRAME(f12, f11). ?FRAME(f13, f12). ?FRAME(f14, f13). ?FRAME(f15, f14).
?FRAME(f16, f15). ?FRAME(f17, f16). ?FRAME(f18, f17). ?FRAME(f19, f18). ?FRAME(f20, f19).
?FRAME(f21, f20). ?FRAME(f22, f21).
