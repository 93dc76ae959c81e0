#pragma instrument name "Python"
#pragma instrument category "Languages"
#pragma instrument description "CPython's calls as a tree, with its imports and garbage collections."
#pragma instrument nostacks
#pragma instrument interval function(name string function, string file, int line)
#pragma instrument interval import(name string module) -> (int found)
#pragma instrument interval collection(name string generation) -> (int collected)

python$target:::function-entry  { function_begin(arg1, arg0, arg2); }
python$target:::function-return { function_end(); }

python$target:::import-find-load-start { import_begin(arg0); }
python$target:::import-find-load-done  { import_end(arg1); }

python$target:::gc-start { collection_begin(strjoin("generation ", lltostr(arg0))); }
python$target:::gc-done  { collection_end(arg0); }
