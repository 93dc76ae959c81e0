/* cli/help.c: --help. */
#include "cli/console.h"
#include "cli/dtrace.h"

static const char help[] = "Traces running programs with scripts in DTrace's D language.\n"
                           "\n"
                           "Scripts (each flag may be repeated):\n"
                           "  -n SCRIPT    a script whose probes are [[[provider:]module:]function:]name\n"
                           "  -f SCRIPT    the same, with probes that end at the function\n"
                           "  -m SCRIPT    the same, with probes that end at the module\n"
                           "  -P SCRIPT    the same, with probes named by provider\n"
                           "  -i SCRIPT    the same, with a probe named by the ID that -l prints\n"
                           "  -s FILE      a script from a file; - is standard input\n"
                           "  ARGUMENT     becomes $1, $2 and so on\n"
                           "\n"
                           "Processes (the first is $target):\n"
                           "  -c COMMAND   start a command, quoted as for a shell, and trace it until it ends\n"
                           "  -- COMMAND   the same, with the words as they stand\n"
                           "  -p PID       attach to a running process, by pid or by name\n"
                           "  -W NAME      wait for a process of that name to start\n"
                           "\n"
                           "Output:\n"
                           "  -q           print only what the script prints\n"
                           "  -F           indent function entries and returns\n"
                           "  -o FILE      append the output to a file\n"
                           "  -b SIZE      the size of each thread's buffer\n"
                           "  -x NAME[=V]  set an option, such as strsize=1k, follow or oformat=json\n"
                           "\n"
                           "Compiling:\n"
                           "  -w           allow destructive actions, such as system() and raise()\n"
                           "  -Z           allow descriptions that match no probe\n"
                           "  -C           run the C preprocessor over script files; it takes -D, -U, -I and -H\n"
                           "  -L FOLDER    read the D libraries in a folder\n"
                           "  -v           report the stability of each script\n"
                           "  -S           show the compiled code\n"
                           "\n"
                           "Instead of tracing:\n"
                           "  -l           list the probes that match; with -v, also the types of their arguments\n"
                           "  -l FILE      list the static probes of a program or library, without running it\n"
                           "  -h -s FILE   write a header with macros for the probes of a provider file; -o names it\n"
                           "  -G -s FILE   write an object that completes the probes of the objects that follow\n"
                           "  -e           compile and match the scripts, then exit\n"
                           "  -V           show the version\n"
                           "  --help       show this text\n"
                           "\n"
                           "Subcommands, each with its own --help:\n"
                           "  record       record a program with instruments, into a file\n"
                           "  report       print or export a recording\n"
                           "  diff         compare two recordings\n"
                           "  ui           record and explore in a browser\n"
                           "  cc           compile probes written in C\n"
                           "  run          run a program under probes in C, or attach them\n"
                           "\n"
                           "The exit status is 0, the argument of exit(), 1 after a failure, or 2 for bad usage.\n";

int dtrace_help(struct flags *flags, struct output *output) {
    (void)flags;
    const char *name = console_program_name();
    text_printf(&output->buffer, "Usage: %s [FLAG...] [ARGUMENT...] [-- COMMAND [WORD...]]\n%s", name, help);
    text_printf(&output->buffer, "\nExample:\n  %s -n 'pid$target:libc:malloc:entry { @ = quantize(arg0); }' -c ls\n",
                name);
    return STATUS_OK;
}
