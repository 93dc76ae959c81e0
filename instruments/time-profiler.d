#pragma instrument name "Time Profiler"
#pragma instrument category "CPU"
#pragma instrument description "Samples of each thread's stack, while it runs and while it is blocked."
#pragma instrument samples profile(weight time cost, name string state)

/* The rates are primes, so that they do not fall into step with the program's own timers. */
profile-997 { profile(arg2, "running"); }
blocked-97  { profile(arg2, "blocked"); }
