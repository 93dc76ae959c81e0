\ For each number on a line: primitives that the engine copies as it compiles, and a fault that becomes an exception.
: fib dup 2 < if exit then dup 1- recurse swap 2 - recurse + ;
: fault 0 @ drop ;
create line 80 allot
: serve
    begin line 78 stdin read-line throw while
        line swap evaluate 15 + fib .
        s" :noname 0 1000 0 do i dup * + loop ; execute ." evaluate
        ['] fault catch . cr stdout flush-file throw
    repeat 3 (bye) ;
serve
