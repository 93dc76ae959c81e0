#pragma instrument name "Activity"
#pragma instrument category "System"
#pragma instrument description "Each process's use of CPU and memory, and the states of its threads, ten times a second."
#pragma instrument nostacks
#pragma instrument native activity
#pragma instrument value cpu(name string mode, weight int percent)
#pragma instrument value memory(name string kind, weight bytes size)
#pragma instrument value threads(name string state, weight int count)
