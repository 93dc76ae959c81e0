% For each number on a line: processes that pass messages, an exception, and garbage.
-module(work).
-export([start/0]).

start() ->
    case io:fread("", "~d") of
        {ok, [N]} ->
            Self = self(),
            Workers = [spawn(fun() -> Self ! {self(), lists:sum(lists:sort([X * I rem 97 || X <- lists:seq(1, 300 * N)]))} end)
                       || I <- lists:seq(1, 20)],
            Sums = [receive {Worker, Sum} -> Sum end || Worker <- Workers],
            io:format("~w ~w~n", [erlang:phash2(Sums), try N div (N - N) catch error:Why -> Why end]),
            start();
        _ -> halt(3)
    end.
