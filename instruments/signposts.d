#pragma instrument name "Signposts"
#pragma instrument category "Static probes"
#pragma instrument description "Each pair of static probes such as load-start and load-done, as an interval."
#pragma instrument interval signpost(name key string signpost, int argument) -> (int result)

/* The provider's name ends in the pid. */
inline string provider_name = substr(probeprov, 0, -strlen(lltostr(pid)));
inline string named[string stem] = stem == "" ? provider_name : strjoin(strjoin(provider_name, ":"), stem);

*$target:::*[-_]start, *$target:::*[-_]begin { signpost_begin(named[substr(probename, 0, -6)], arg0); }
*$target:::*[-_]done                         { signpost_end(named[substr(probename, 0, -5)], arg0); }
*$target:::*[-_]end                          { signpost_end(named[substr(probename, 0, -4)], arg0); }

*$target:::start[-_]*, *$target:::begin[-_]* { signpost_begin(named[substr(probename, 6)], arg0); }
*$target:::done[-_]*                         { signpost_end(named[substr(probename, 5)], arg0); }
*$target:::end[-_]*                          { signpost_end(named[substr(probename, 4)], arg0); }
