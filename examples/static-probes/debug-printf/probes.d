provider debug {
    probe message(char *);
};
