#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "session.h"

static const struct {
    const char *name;
    const char *value; // NULL if it takes none
    const char *help;
    bool is_list; // repeating the flag then adds to it
} flags[FLAG_COUNT] = {
    [FLAG_DEVICE] = {"device", "D",
                     "cpu (the default), interp, vulkan, cuda or hip, with an optional :INDEX",
                     false},
    [FLAG_THREADS] = {"threads", "N", "CPU threads; the default is one for each core", false},
    [FLAG_SEED] = {"seed", "N", "the seed of random(), or of the first program; the default is 0",
                   false},
    [FLAG_UNCHECKED] = {"unchecked", NULL, "check neither array bounds nor assertions", false},
    [FLAG_DEBUG] = {"debug", NULL, "also warn of integer overflow and its kin", false},
    [FLAG_OUT] = {"out", "DIR", "write results to DIR/NAME.npy, or findings to DIR/SEED", false},
    [FLAG_LOSS] = {"loss", "NAME", "differentiate the sum of this array", true},
    [FLAG_WRT] = {"wrt", "NAME,...", "differentiate with respect to these parameters", true},
    [FLAG_MEMORY] = {"memory", "BYTES",
                     "the tape's budget; the default is a quarter of the device's", false},
    [FLAG_GRAD] = {"grad", NULL, "explain the gradient in place of the kernel, or build both",
                   false},
    [FLAG_JSON] = {"json", NULL, "explain in JSON", false},
    [FLAG_AFTER] = {"after", "PASS", "show the code after this pass", false},
    [FLAG_TARGET] = {"target", "T", "spirv, ptx:sm_90, amdgpu:gfx950, object, or their like",
                     false},
    [FLAG_NAME] = {"name", "NAME", "call an object's functions after this, and not the kernel",
                   false},
    [FLAG_FEATURES] = {"features", "LIST", "what a Vulkan device may be assumed to have", true},
    [FLAG_MODULE] = {"o", "OUT", "write the module to OUT, with OUT.json or an object's header",
                     false},
    [FLAG_PROGRAMS] = {"count", "N", "how many programs to try; the default is 1000", false},
    [FLAG_PATIENCE] = {"patience", "S", "the seconds after which a side hangs; the default is 60",
                       false},
    [FLAG_HELP] = {"help", NULL, "show this help", false},
    [FLAG_VERSION] = {"version", NULL, "show the version", false},
};

// What getopt_long returns for a word, and for the first flag.
enum { WORD = 1, FIRST_FLAG = 256 };

static bool is_letter(Flag flag) { return !flags[flag].name[1]; }

const char *flag_name(Flag flag) {
    return format("%s%s", is_letter(flag) ? "-" : "--", flags[flag].name);
}

void print_flag_help(Flag flag) {
    const char *value = flags[flag].value ? flags[flag].value : "";
    printf("  %-17s%s\n", format("%s %s", flag_name(flag), value), flags[flag].help);
}

static void set_flag(Options *options, Flag flag, const char *value) {
    // A value that looks like a flag means that the real one was left out.
    if (flags[flag].value && (!value || !*value || strncmp(value, "--", 2) == 0))
        fail(EXIT_USAGE, "%s needs a value: %s %s", flag_name(flag), flag_name(flag),
             flags[flag].value);
    if (flags[flag].is_list && options->flags[flag])
        value = format("%s,%s", options->flags[flag], value);
    options->flags[flag] = value ? value : "";
}

static _Noreturn void refuse_flag(const char *word) {
    if (optopt >= FIRST_FLAG)
        fail(EXIT_USAGE, "%s takes no value", flag_name(optopt - FIRST_FLAG));
    fail(EXIT_USAGE, "unknown option '%s'; try 'adjoin --help'",
         optopt ? format("-%c", optopt) : word);
}

Options parse_options(int count, char **arguments) {
    struct option table[FLAG_COUNT + 1] = {0};
    for (int flag = 0, row = 0; flag < FLAG_COUNT; flag++) {
        int has_value = flags[flag].value ? required_argument : no_argument;
        if (!is_letter(flag))
            table[row++] = (struct option){flags[flag].name, has_value, NULL, FIRST_FLAG + flag};
    }

    Options options = {.words = allocate((size_t)count, sizeof *options.words)};
    // '-' hands over words in their place, and ':' leaves the diagnostics to us.
    for (int code; (code = getopt_long(count, arguments, "-:ho:", table, NULL)) != -1;) {
        if (code == WORD)
            options.words[options.word_count++] = optarg;
        else if (code == 'h')
            set_flag(&options, FLAG_HELP, NULL);
        else if (code == 'o')
            set_flag(&options, FLAG_MODULE, optarg);
        else if (code == ':')
            set_flag(&options, optopt == 'o' ? FLAG_MODULE : optopt - FIRST_FLAG, NULL);
        else if (code == '?')
            refuse_flag(arguments[optind - 1]);
        else
            set_flag(&options, code - FIRST_FLAG, optarg);
    }
    while (optind < count)
        options.words[options.word_count++] = arguments[optind++];
    return options;
}

int64_t integer_flag(const Options *options, Flag flag, int64_t least) {
    const char *text = options->flags[flag];
    if (!text)
        return 0;
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (*end || errno)
        fail(EXIT_USAGE, "%s takes a 64-bit integer, not '%s'", flag_name(flag), text);
    if (value < least)
        fail(EXIT_USAGE, "%s must be at least %" PRId64 ", not %s", flag_name(flag), least, text);
    return value;
}
