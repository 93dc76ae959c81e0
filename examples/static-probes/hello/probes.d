provider hello {
    probe greet(const char *name, int round);
};
