#!/usr/bin/env -S dowse -s
/* A struct, a translator and the string subroutines: takes a path apart. */

#pragma D option quiet

typedef struct {
    string folder;
    string file;
    string extension;
} path_t;

translator path_t < string text > {
    folder = dirname(cleanpath(text));
    file = basename(text);
    extension = strrchr(basename(text), '.');
};

BEGIN
{
    this->path = xlate <path_t> ("/usr/lib/../share/notes.txt");
    printf("%s is in %s\n", this->path.file, this->path.folder);
    if (this->path.extension != "") {
        printf("it is a %s file\n", toupper(substr(this->path.extension, 1)));
    }
    exit(0);
}
