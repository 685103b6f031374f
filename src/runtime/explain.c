// Compiles a variant of its own, with notes, and reports on it.

#include <string.h>

#include "compile/report.h"
#include "ir/text.h"
#include "runtime/module.h"

typedef struct Explanation {
    aj_kernel *kernel;
    const aj_argument *arguments;
    size_t count;
    unsigned flags;
    const char *after;
    Text text;
    Variant *variant;
} Explanation;

static void check_pass(Environment *environment, const char *after, bool gradient) {
    size_t length = strlen(after);
    const char *name = pass_names;
    while (*name && (strcspn(name, ",") != length || strncmp(name, after, length) != 0)) {
        name += strcspn(name, ",");
        name += strspn(name, ", ");
    }
    if (!*name)
        fail(environment, AJ_ERROR_USAGE, NULL, "there is no pass '%s'; the passes are %s", after,
             pass_names);
    if (!gradient && (!strcmp(after, "reverse") || !strcmp(after, "gradient")))
        fail(environment, AJ_ERROR_USAGE, NULL, "only a gradient has the pass '%s'", after);
}

// What a launch compiled is in the cache by now, so its own outcome is the one of interest.
static Note cache_outcome(const Explanation *explanation, const Executable *afresh) {
    if (!(explanation->flags & AJ_EXPLAIN_LAST))
        return afresh->cache;
    const Executable *launched = explanation->kernel->variants->executables;
    if (explanation->flags & AJ_EXPLAIN_GRAD)
        launched += launched[TAPED_GRADIENT].ready ? TAPED_GRADIENT : BARE_GRADIENT;
    return launched->ready ? launched->cache : afresh->cache;
}

static void explain(void *data) {
    Explanation *explanation = data;
    aj_context *context = explanation->kernel->module->context;
    bool gradient = explanation->flags & AJ_EXPLAIN_GRAD;
    if (explanation->flags & ~(unsigned)(AJ_EXPLAIN_GRAD | AJ_EXPLAIN_JSON | AJ_EXPLAIN_LAST))
        fail(&context->environment, AJ_ERROR_USAGE, NULL,
             "the explanation's flags, 0x%x, are not all of aj_explain_flag", explanation->flags);
    if (explanation->after)
        check_pass(&context->environment, explanation->after, gradient);
    aj_kernel *subject = explanation->kernel;
    subject->has_stamps = false;
    if (!(explanation->flags & AJ_EXPLAIN_LAST))
        match_arguments(subject, explanation->arguments, explanation->count, true, gradient);
    else if (subject->variants)
        memcpy(subject->keys, subject->variants->keys,
               subject->signature->parameters.count * sizeof(ArgumentKey));
    else
        fail(&context->environment, AJ_ERROR_USAGE, NULL, "%s() has not been launched",
             subject->signature->name);

    Notes notes = {.arena = &context->scratch};
    Text listing = {.arena = &context->scratch};
    Pipeline pipeline = pipeline_for(context);
    pipeline.notes = &notes;
    pipeline.after = explanation->after;
    pipeline.listing = &listing;
    variant_create(&pipeline, explanation->kernel, &explanation->variant);
    const Kernel *kernel = explanation->variant->kernel;
    const Executable *executable =
        variant_executable(explanation->variant, gradient ? TAPED_GRADIENT : FORWARD, &pipeline);

    if (!explanation->after) {
        Report report = {kernel,
                         context->device->name,
                         context->device->description,
                         gradient,
                         &executable->tasks,
                         &notes,
                         cache_outcome(explanation, executable)};
        (explanation->flags & AJ_EXPLAIN_JSON ? write_json_report
                                              : write_report)(&explanation->text, &report);
        return;
    }
    if (strcmp(explanation->after, "codegen") != 0)
        print_declarations(&explanation->text, kernel);
    text_add(&explanation->text, text_string(&listing));
}

aj_status aj_explain(aj_kernel *kernel, const aj_argument *arguments, size_t count, unsigned flags,
                     const char *after, const char **text) {
    aj_context *context = kernel->module->context;
    arena_release(&context->explained);
    Explanation explanation = {
        kernel, arguments, count, flags, after, {.arena = &context->explained}, NULL};
    aj_status status = run_guarded(context, explain, &explanation);
    variant_destroy(explanation.variant);
    if (status == AJ_OK)
        *text = text_string(&explanation.text);
    return status;
}
