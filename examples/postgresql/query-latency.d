/* Query latency in every PostgreSQL backend that you may trace, until Ctrl-C:  dowse -s query-latency.d
 * For one server, add `-x follow -p POSTMASTER_PID`. These probes see only the simple query protocol. */
#pragma D option quiet

postgresql*:::query-start
{
    self->start = timestamp;
}

postgresql*:::query-done
/self->start/
{
    @latency["microseconds"] = quantize((timestamp - self->start) / 1000);
    @total[copyinstr(arg0)] = sum((timestamp - self->start) / 1000);
    self->start = 0;
}

END
{
    printa(@latency);
    trunc(@total, 10);
    printf("%10s  %s\n", "TOTAL us", "QUERY");
    printa("%@10d  %s\n", @total);
}
