// The `adjoin` command, built on adjoin.h alone; docs/command.md is its manual.
//
// A subcommand is a row of the table here and a function in commands.h. Those that take a kernel
// turn their words into a Call (call.h), launch or explain it, and pass on the results (output.h).

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "session.h"

#define BIT(flag) (1U << (flag))
#define KERNEL_FLAGS (BIT(FLAG_DEVICE) | BIT(FLAG_THREADS) | BIT(FLAG_UNCHECKED) | BIT(FLAG_DEBUG))
#define LAUNCH_FLAGS (KERNEL_FLAGS | BIT(FLAG_SEED) | BIT(FLAG_OUT))

typedef enum Words { TAKES_NOTHING, TAKES_FILES, TAKES_KERNEL } Words;

typedef struct Command {
    const char *name;
    const char *usage;
    const char *summary;
    Words words;
    unsigned flags;
    void (*run)(const Options *options);
} Command;

static const Command commands[] = {
    {"run", " FILE KERNEL NAME=VALUE...", "Run a kernel, and show the arrays that it writes.",
     TAKES_KERNEL, LAUNCH_FLAGS, run_command},
    {"grad", " FILE KERNEL NAME=VALUE... (--loss NAME | NAME.grad=VALUE) --wrt NAME,...",
     "Run a kernel and its gradient.", TAKES_KERNEL,
     LAUNCH_FLAGS | BIT(FLAG_MEMORY) | BIT(FLAG_LOSS) | BIT(FLAG_WRT), grad_command},
    {"check", " FILE KERNEL NAME=VALUE... (--loss NAME | NAME.grad=VALUE) --wrt NAME,...",
     "Compare a kernel's gradient with finite differences.", TAKES_KERNEL,
     KERNEL_FLAGS | BIT(FLAG_SEED) | BIT(FLAG_MEMORY) | BIT(FLAG_LOSS) | BIT(FLAG_WRT),
     check_command},
    {"explain", " FILE KERNEL [NAME=VALUE...]",
     "Compile a kernel, and report its tasks, the paths taken and the time of each stage.",
     TAKES_KERNEL,
     KERNEL_FLAGS | BIT(FLAG_SEED) | BIT(FLAG_GRAD) | BIT(FLAG_WRT) | BIT(FLAG_JSON) |
         BIT(FLAG_AFTER),
     explain_command},
    {"build", " FILE KERNEL [NAME=VALUE...] --target T -o OUT",
     "Compile a kernel ahead of time, into a GPU module or an object file.", TAKES_KERNEL,
     BIT(FLAG_UNCHECKED) | BIT(FLAG_DEBUG) | BIT(FLAG_GRAD) | BIT(FLAG_WRT) | BIT(FLAG_TARGET) |
         BIT(FLAG_NAME) | BIT(FLAG_FEATURES) | BIT(FLAG_MODULE),
     build_command},
    {"fuzz", " [CASE...]",
     "Look for faults in Adjoin with random kernels, or run the cases that it found.", TAKES_FILES,
     BIT(FLAG_DEVICE) | BIT(FLAG_SEED) | BIT(FLAG_PROGRAMS) | BIT(FLAG_TARGET) | BIT(FLAG_OUT) |
         BIT(FLAG_PATIENCE),
     fuzz_command},
    {"devices", "", "List the devices, and say why any is not available.", TAKES_NOTHING, 0,
     devices_command},
};

static const char value_help[] =
    "\nA VALUE is one of:\n"
    "  2.5             a number, inf, nan, True or False\n"
    "  1,2,3           a vector, or a matrix row by row\n"
    "  x.npy           a NumPy file\n"
    "  zeros:64x3      zeros in the parameter's type; the axes of a vector or matrix come last\n"
    "\nNAME.dual=VALUE turns on forward mode: each result comes with its derivative along the "
    "duals.\n";

// Describes one command, or all of them if `only` is NULL.
static void print_help(const Command *only) {
    unsigned flags = only ? BIT(FLAG_HELP) : BIT(FLAG_HELP) | BIT(FLAG_VERSION);
    puts("Usage:");
    for (const Command *command = commands; command < commands + COUNT_OF(commands); command++) {
        if (only && command != only)
            continue;
        printf("  adjoin %s%s\n      %s\n", command->name, command->usage, command->summary);
        flags |= command->flags;
    }
    if (!only || only->words == TAKES_KERNEL)
        fputs(value_help, stdout);
    puts("\nOptions:");
    for (Flag flag = 0; flag < FLAG_COUNT; flag++)
        if (flags & BIT(flag))
            print_flag_help(flag);
    puts("\nThe exit status is 1 for a fault in the kernel or the data, and 2 for wrong usage.");
}

static const Command *find_command(const char *name) {
    const char *names = "";
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
        names = format("%s%s%s", names, i ? ", " : "", commands[i].name);
    }
    fail(EXIT_USAGE, "unknown command '%s'; the commands are %s", name, names);
}

static void run(const Command *command, Options options) {
    if (!command)
        fail(EXIT_USAGE, "no command is given; try 'adjoin --help'");
    for (Flag flag = 0; flag < FLAG_COUNT; flag++)
        if (options.flags[flag] && !(command->flags & BIT(flag)))
            fail(EXIT_USAGE, "'%s' has no option %s; try 'adjoin %s --help'", command->name,
                 flag_name(flag), command->name);
    options.words++;
    options.word_count--;
    bool takes_kernel = command->words == TAKES_KERNEL;
    if (takes_kernel ? options.word_count < 2
                     : command->words == TAKES_NOTHING && options.word_count)
        fail(EXIT_USAGE, "'%s' %s\nusage: adjoin %s%s", command->name,
             takes_kernel ? "needs a file and a kernel's name" : "takes no arguments",
             command->name, command->usage);
    command->run(&options);
}

int main(int count, char **arguments) {
    signal(SIGXFSZ, SIG_IGN); // a limit on file size then fails the write, not the process
    Options options = parse_options(count, arguments);
    const Command *command = options.word_count ? find_command(options.words[0]) : NULL;
    if (options.flags[FLAG_HELP])
        print_help(command);
    else if (options.flags[FLAG_VERSION])
        puts("adjoin " AJ_VERSION);
    else
        run(command, options);
    flush_output();
    finish(0);
}
