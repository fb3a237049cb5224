%% gaps.c in Erlang: about as deep, and with the caches as cold. Its loop makes no garbage, since
%% each collection would be a gap too.
-module(gaps).
-export([main/1]).

-define(WORDS, (8 bsl 20)).
-define(MOST_GAPS, (1 bsl 20)).
%% A number is less than a reference, which only keeps the call from being a tail call.
-define(FRAME(Name, Below), Name(Memory, Gaps, End) -> min(Below(Memory, Gaps, End), Gaps)).

main([Seconds]) ->
    [Memory, Gaps] = [atomics:new(Words, []) || Words <- [?WORDS, 2 * ?MOST_GAPS]],
    {time, Now} = lists:keyfind(time, 1, erlang:system_info(os_monotonic_time_source)),
    Start = erlang:monotonic_time(),
    Count = f22(Memory, Gaps, Start + list_to_integer(Seconds) * 1000000000),
    io:put_chars([[integer_to_list(atomics:get(Gaps, 2 * N - 1) - Start + Now), " ",
                   integer_to_list(atomics:get(Gaps, 2 * N)), "\n"] || N <- lists:seq(1, Count)]),
    halt().

f0(Memory, Gaps, End) -> loop(Memory, Gaps, End, 0, erlang:monotonic_time(), 0).

loop(_, _, End, _, Before, Count) when Before >= End; Count == ?MOST_GAPS -> Count;
loop(Memory, Gaps, End, At, Before, Count) ->
    Next = touch(Memory, At, 8),
    case erlang:monotonic_time() of
        After when After - Before > 2000 ->
            atomics:put(Gaps, 2 * Count + 1, Before),
            atomics:put(Gaps, 2 * Count + 2, After - Before),
            loop(Memory, Gaps, End, Next, After, Count + 1);
        After -> loop(Memory, Gaps, End, Next, After, Count)
    end.

touch(_, At, 0) -> At;
touch(Memory, At, Left) ->
    atomics:get(Memory, At + 1),
    touch(Memory, (At + 8) band (?WORDS - 1), Left - 1).

?FRAME(f1, f0). ?FRAME(f2, f1). ?FRAME(f3, f2). ?FRAME(f4, f3). ?FRAME(f5, f4).
?FRAME(f6, f5). ?FRAME(f7, f6). ?FRAME(f8, f7). ?FRAME(f9, f8). ?FRAME(f10, f9).
?FRAME(f11, f10). ?FRAME(f12, f11). ?FRAME(f13, f12). ?FRAME(f14, f13). ?FRAME(f15, f14).
?FRAME(f16, f15). ?FRAME(f17, f16). ?FRAME(f18, f17). ?FRAME(f19, f18). ?FRAME(f20, f19).
?FRAME(f21, f20). ?FRAME(f22, f21).
