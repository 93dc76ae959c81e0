/* The objects that Ruby allocates with `new`, by class:  dowse -s allocations.d -c 'ruby job.rb' */
#pragma D option quiet

ruby$target:::object-create
{
    @[copyinstr(arg0)] = count();
}

END
{
    printa("%@8d %s\n", @);
}
