% For each number on a line: threads, backtracking, an exception, and stacks that grow and move.
:- use_module(library(readutil)).
:- use_module(library(aggregate)).
:- use_module(library(lists)).
:- initialization(main, main).

count(N, Count) :- Top is N * 12, aggregate_all(count, (between(1, Top, A), between(A, Top, B), 0 =:= (A * B) mod 7), Count).

main :-
    prompt(_, ''),
    read_line_to_string(user_input, Line),
    (   Line == end_of_file
    ->  halt(3)
    ;   number_string(N, Line),
        thread_create(count(N, _), Thread),
        count(N, Count),
        Length is N * 5000, numlist(1, Length, List), sum_list(List, Sum), garbage_collect,
        catch(_ is N / 0, error(Why, _), true),
        thread_join(Thread, Status),
        format("~w ~w ~w ~w~n", [Count, Sum, Why, Status]), flush_output,
        main
    ).
