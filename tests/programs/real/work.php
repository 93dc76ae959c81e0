<?php // For each number on a line: fibres, compiled patterns, exceptions, and cycles to collect.
while ($n = (int)fgets(STDIN)) {
    $fibre = new Fiber(function () use ($n) {
        for ($i = 0;; $i++)
            Fiber::suspend(preg_replace('/[a-f]+/', '', md5($i * $n)));
    });
    $text = $fibre->start();
    for ($i = 0; $i < 300 * $n; $i++) {
        $cycle = new stdClass;
        $cycle->self = $cycle;
        try { intdiv(1, $i % 9); } catch (DivisionByZeroError) { $text .= $fibre->resume(); }
    }
    gc_collect_cycles();
    echo crc32($text), "\n";
}
exit(3);
