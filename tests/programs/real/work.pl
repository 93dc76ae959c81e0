# For each number on a line: a child, a signal, an exception, patterns and sorting.
$| = 1;
my $signals = 0;
$SIG{USR1} = sub { $signals++ };
while (my $n = <STDIN>) {
    my %seen;
    $seen{$_ * $n % 211 =~ s/(\d)\1/x/r}++ for 1 .. 2000;
    exit($n + 0) unless fork;
    wait;
    kill USR1 => $$;
    eval { die "thrown\n" };
    chomp $@;
    print join(" ", (sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen)[0 .. 4], $? >> 8, $signals, $@), "\n";
}
exit 3;
