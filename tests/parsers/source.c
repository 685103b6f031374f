// All that a kernel file meets: the parser, its top level, and, for each kernel whose annotations
// say enough, staging and the passes, verified after each. No error may be an internal one.

#define _DEFAULT_SOURCE

#include <string.h>

#include "entry.h"
#include "runtime/context.h"

// An endless loop then costs milliseconds, and work that the limit does not count stands out.
enum { STEPS = 20000, MOST_KERNELS = 4 };

// There is one for all inputs, since to parse the prelude takes longer than most of them.
static aj_context *context;

static void open_context(void) {
    setenv("ADJOIN_VERIFY", "1", 1);
    context = aj_context_create();
    CHECK(context && aj_set_option(context, AJ_OPTION_CHECKS, 1) == AJ_OK, "");
    CHECK(aj_open_device(context, "interp") == AJ_OK, aj_error(context));
    context->environment.step_limit = STEPS;
}

static bool succeeds(aj_status status) {
    CHECK(status != AJ_ERROR_INTERNAL && status != AJ_ERROR_MEMORY, aj_error(context));
    CHECK(status == AJ_OK || strstr(aj_error(context), "error: "), aj_error(context));
    return status == AJ_OK;
}

static void compile_kernels(aj_module *module, const char *text) {
    for (int compiled = 0; compiled < MOST_KERNELS && (text = strstr(text, "def "));) {
        text += strlen("def ");
        char *name = strndup(text, strcspn(text, " (\n"));
        aj_kernel *kernel;
        const char *report;
        if (succeeds(aj_module_kernel(module, name, &kernel))) {
            succeeds(aj_explain(kernel, NULL, 0, 0, NULL, &report));
            compiled++;
        }
        free(name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!context)
        open_context();
    aj_module *module;
    if (succeeds(aj_module_parse(context, "input.py", (const char *)data, size, &module))) {
        char *text = strndup((const char *)data, size);
        compile_kernels(module, text);
        free(text);
        aj_module_destroy(module);
    }
    return 0;
}
