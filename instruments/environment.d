#pragma instrument name "Environment"
#pragma instrument category "Process"
#pragma instrument description "The environment variables that the program looks up or sets."
#pragma instrument interval lookup(name string variable) -> (int found)
#pragma instrument point change(name string variable, string value)

pid$target:libc:getenv:entry  { lookup_begin(arg0); }
pid$target:libc:getenv:return { lookup_end(arg1 != 0); }

pid$target:libc:setenv:entry   { change(arg0, arg1); }
pid$target:libc:unsetenv:entry { change(arg0, ""); }
