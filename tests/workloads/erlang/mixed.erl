%% Runs each function that its arguments name in a process of its own, for ever.
-module(mixed).
-export([main/1, builtin/0, nif/0, dirty/0, garbage/0, litter/0, blocked/0, recursion/0, reload/0,
         waiting/0, traced/0, throwing/0, collected/0, operator/0, spin/1]).

main(Names) ->
    [spawn(fun() -> forever(list_to_atom(Name)) end) || Name <- Names],
    io:format("ready~n"),
    receive never -> ok end.

forever(Name) ->
    ?MODULE:Name(),
    forever(Name).

spin(0) -> 0;
spin(N) -> spin(N - 1).

kept(Key, Make) ->
    case get(Key) of
        undefined -> put(Key, Make()), get(Key);
        Value -> Value
    end.

builtin() -> 1 + erlang:crc32(kept(bytes, fun() -> binary:copy(<<"tea">>, 10000) end)).

operator() -> kept(one, fun long/0) =:= kept(other, fun long/0).

long() -> lists:seq(1, 20000).

%% zlib's functions are NIFs. Those that compress run on normal schedulers.
nif() -> 1 + byte_size(zlib:compress(kept(bytes, fun() -> rand:bytes(100000) end))).

dirty() -> {erts_debug:dirty_cpu(wait, 0), prim_file:read_file(kept(file, fun largest/0))}.

largest() -> code:which(unicode_util).

garbage() ->
    kept(list, fun() -> lists:seq(1, 20000) end),
    {ok, erlang:garbage_collect()}.

%% The other process never runs, so a scheduler collects for it.
collected() ->
    Hold = fun() -> put(list, lists:seq(1, 20000)), receive never -> ok end end,
    {ok, erlang:garbage_collect(kept(other, fun() -> spawn(Hold) end))}.

%% `deep` leaves return addresses where `wide` then has its frame, which that fills slot by slot.
litter() -> 1 + litter(kept(tuple, fun() -> list_to_tuple(lists:seq(1, 24)) end), 10000).

litter(_, 0) -> 0;
litter(Tuple, N) -> litter(Tuple, N - 1 + 0 * (deep(6) + wide(Tuple))).

deep(0) -> 0;
deep(N) -> 1 + deeper(N - 1).

deeper(N) -> 1 + deep(N).

wide({A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T, U, V, W, X}) ->
    ?MODULE:spin(0),
    put(copy, {X, W, V, U, T, S, R, Q, P, O, N, M, L, K, J, I, H, G, F, E, D, C, B, A}),
    0.

blocked() -> {ok, erts_debug:dirty_io(wait, 3600000)}.

recursion() ->
    length(lists:map(fun(N) -> spin(N) + 1 end, kept(list, fun() -> lists:duplicate(2000, 500) end))).

throwing() ->
    try 1 + thrower(get(seed)) catch _:_ -> ok end.

thrower(Seed) -> {ok, Value} = Seed, Value.

traced() ->
    kept(tracer, fun() ->
        erlang:trace_pattern({?MODULE, deeper, 1}, true, [call_time]),
        erlang:trace(self(), true, [call, {tracer, spawn(fun() -> receive never -> ok end end)}])
    end),
    1 + traced_call().

traced_call() ->
    erlang:trace_pattern({?MODULE, timed, 0}, true, [call_time]),
    1 + timed().

timed() -> 1 + spin(5000000).

%% Each version of `hot` has functions of the same sizes, and takes the place of the last but one.
%% Only `as_N` calls `in_N`.
reload() ->
    Versions = kept(versions, fun() -> [{N, version(N)} || N <- lists:seq(0, 2)] end),
    [begin
         code:purge(hot),
         {module, hot} = code:load_binary(hot, "hot.beam", Code),
         ok = as(N)
     end || {N, Code} <- Versions].

as(0) -> 0 = as_0(), ok;
as(1) -> 0 = as_1(), ok;
as(2) -> 0 = as_2(), ok.

as_0() -> hot:in_0(6000000) band 1.
as_1() -> hot:in_1(6000000) band 1.
as_2() -> hot:in_2(6000000) band 1.

version(N) ->
    Texts = ["-module(hot).", "-export([in_N/1]).", "in_N(0) -> 0; in_N(X) -> in_N(X - 1)."],
    Forms = [begin
                 Text = lists:flatten(string:replace(Each, "_N", [$_, $0 + N], all)),
                 {ok, Tokens, _} = erl_scan:string(Text),
                 {ok, Form} = erl_parse:parse_form(Tokens),
                 Form
             end || Each <- Texts],
    {ok, hot, Code} = compile:forms(Forms),
    Code.

waiting() ->
    Long = list_to_atom(lists:duplicate(80, $a)),
    register(Long, spawn(fun() -> 1 + await(long) end)),
    Clerks = [spawn(fun() -> 1 + clerk() end) || _ <- lists:seq(1, 500)],
    register(cashier, self()),
    io:format("cashier ~p and ~p~n", [self(), hd(Clerks)]),
    1 + await(customer).

clerk() -> 1 + await(order).

await(Tag) -> receive {Tag, Value} -> Value end. % LINE await
