/* Ruby's exceptions, rescued or not, by class and place:  dowse -s exceptions.d -c 'ruby job.rb' */
#pragma D option quiet

ruby$target:::raise
{
    @[copyinstr(arg0), basename(copyinstr(arg1)), arg2] = count();
}

END
{
    printa("%@8d %s at %s:%d\n", @);
}
