// Runs a case on one side, through the public interface but for a look at what was compiled.

#include "side.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/module.h"

// Sets a variable of the environment, and returns what it was. NULL means that it is not set.
static const char *swap_variable(Arena *arena, const char *name, const char *setting) {
    const char *old = getenv(name);
    old = old ? arena_format(arena, "%s", old) : NULL;
    if (setting ? setenv(name, setting, 1) : unsetenv(name))
        require(arena->environment, report_exhaustion(arena->environment));
    return old;
}

aj_context *context_for(Contexts *contexts, const Side *side, Checks checks) {
    Arena *arena = &contexts->arena;
    char key[256];
    int size = snprintf(key, sizeof key, "%d %s %s", checks,
                        side->is_read_at_open ? side->setting : "", side->device);
    Word *entry = map_insert(arena, &contexts->open, key, MIN((size_t)size, sizeof key - 1));
    if (entry->pointer)
        return entry->pointer;
    aj_context *context = aj_context_create();
    if (!context)
        require(arena->environment, report_exhaustion(arena->environment));
    const char *old =
        side->is_read_at_open ? swap_variable(arena, side->variable, side->setting) : NULL;
    aj_status status = aj_set_option(
        context, checks == CHECKS_DEBUG ? AJ_OPTION_DEBUG : AJ_OPTION_CHECKS, checks != CHECKS_OFF);
    status = status ? status : aj_open_device(context, side->device);
    if (side->is_read_at_open)
        swap_variable(arena, side->variable, old);
    if (status == AJ_OK)
        return entry->pointer = context;
    report(arena->environment, status, NULL, "%s", aj_error(context) + strlen("error: "));
    aj_context_destroy(context);
    unwind(arena->environment);
}

// ---- Arguments

static aj_array *derivative_of(const aj_array *array, Mode mode) {
    return mode == MODE_FORWARD ? aj_array_dual(array) : aj_array_grad(array);
}

static size_t derivative_size(const Block *block) {
    return (size_t)value_count(block) * type_size(derivative_type(block));
}

static aj_status upload(Arena *arena, aj_context *context, const Block *block, Mode mode,
                        aj_array **array) {
    aj_status status = aj_array_create(context, block->type, 1, (int64_t[]){block->count}, array);
    status =
        status ? status
               : aj_array_write(*array, block->data, (size_t)block->count * type_size(block->type));
    if (status || !block->has_derivative || mode == MODE_PLAIN)
        return status;
    Type type = derivative_type(block);
    char *seeds = arena_allocate(arena, 1, derivative_size(block));
    aj_convert(type, seeds, AJ_F64, block->seeds, value_count(block));
    status = (mode == MODE_FORWARD ? aj_array_require_dual : aj_array_require_grad)(*array);
    return status ? status
                  : aj_array_write(derivative_of(*array, mode), seeds, derivative_size(block));
}

aj_status set_up(Arena *arena, aj_context *context, const Case *subject, Mode mode, Setup *setup) {
    *setup = (Setup){.blocks = NEW_ARRAY(arena, aj_array *, subject->blocks.count),
                     .arguments = NEW_ARRAY(arena, aj_argument, subject->arguments.count)};
    aj_status status = aj_module_parse(context, subject->name, subject->text, strlen(subject->text),
                                       &setup->module);
    status = status ? status : aj_module_kernel(setup->module, "case", &setup->kernel);
    for (uint32_t i = 0; i < subject->blocks.count && !status; i++)
        status = upload(arena, context, subject->blocks.items[i], mode, &setup->blocks[i]);
    for (uint32_t i = 0; i < subject->arguments.count && !status; i++) {
        const Argument *argument = &subject->arguments.items[i];
        const Window *window = &argument->window;
        aj_array *view = NULL;
        if (argument->block)
            status = aj_array_view(setup->blocks[argument->block->position], window->offset,
                                   window->rank, window->shape, window->strides, &view);
        setup->arguments[i] =
            view ? aj_array_argument(argument->name, view)
                 : aj_numbers_argument(argument->name, argument->type, &argument->bits, 1);
    }
    return status;
}

void tear_down(const Case *subject, const Setup *setup) {
    for (uint32_t i = 0; i < subject->arguments.count; i++)
        if (setup->arguments[i].kind == AJ_ARGUMENT_ARRAY)
            aj_array_destroy(setup->arguments[i].as.array);
    for (uint32_t i = 0; i < subject->blocks.count; i++)
        aj_array_destroy(setup->blocks[i]);
    aj_module_destroy(setup->module);
}

// ---- Launches

typedef struct Run {
    Arena *arena;
    aj_context *context;
    const Case *subject;
    Mode mode;
    Tally *tally;
    Setup setup;
    Outcome outcome;
    bool is_backward;
} Run;

static bool is_taped(Mode mode) { return mode == MODE_REVERSE || mode == MODE_SAVE_EVERYTHING; }

// A bare gradient that warns may be wrong.
static void receive(void *user, aj_message_kind kind, const char *text) {
    Run *run = user;
    if (kind == AJ_MESSAGE_PRINT)
        text_add(&run->outcome.printed, text);
    else if (run->mode == MODE_BARE && run->is_backward)
        run->outcome.refusal = arena_format(run->arena, "%s", text);
}

static void read_notes(Run *run, const Notes *notes) {
    Arena *scratch = notes->arena;
    Map seen = {0};
    for (uint32_t i = 0; i < notes->notes.count; i++) {
        const Note *note = &notes->notes.items[i];
        const char *path = arena_format(scratch, "%s %s", note->topic, note->choice);
        run->outcome.gathers |= !strcmp(path, "stencil gather");
        bool is_size = isdigit((unsigned char)*note->choice);
        if (!is_size && !map_insert(scratch, &seen, path, strlen(path))->number++)
            tally_add(run->tally, HEADING_PATHS, "%s", path);
    }
}

// Compiles what the launches are about to ask for, with notes.
static void compile_with_notes(void *data) {
    Run *run = data;
    match_arguments(run->setup.kernel, run->setup.arguments, run->subject->arguments.count, false,
                    false);
    Variant *variant = find_variant(run->setup.kernel);
    Notes notes = {.arena = &run->context->scratch};
    Pipeline pipeline = pipeline_for(run->context);
    pipeline.notes = &notes;
    for (Purpose purpose = FORWARD; purpose <= (is_taped(run->mode) ? TAPED_GRADIENT : FORWARD);
         purpose++) {
        Tasks tasks = variant_executable(variant, purpose, &pipeline)->tasks;
        for (uint32_t i = 0; i < tasks.count && run->tally; i++)
            for (Value value = 1; value < tasks.items[i].body->values.count; value++)
                run->tally->made[ir_op(tasks.items[i].body, value)] = true;
    }
    read_notes(run, &notes);
}

static aj_status launch(Run *run) {
    aj_context *context = run->context;
    const Setup *setup = &run->setup;
    size_t count = run->subject->arguments.count;
    aj_status status = aj_set_option(context, AJ_OPTION_SEED, 1);
    status = status ? status : aj_set_forward_mode(context, run->mode == MODE_FORWARD);
    status = status ? status : run_guarded(context, compile_with_notes, run);
    status = status || !is_taped(run->mode) ? status : aj_tape_begin(context);
    for (uint32_t i = 0; i < run->subject->launches && !status; i++)
        status = aj_launch(setup->kernel, setup->arguments, count);
    status = status ? status : aj_sync(context);
    run->is_backward = true;
    if (status == AJ_OK && is_taped(run->mode))
        return aj_tape_backward(context);
    if (status == AJ_OK && run->mode == MODE_BARE)
        return aj_launch_grad(setup->kernel, setup->arguments, count);
    return status;
}

static aj_status download(Run *run) {
    aj_status status = AJ_OK;
    run->outcome.blocks = NEW_ARRAY(run->arena, Contents, run->subject->blocks.count);
    for (uint32_t i = 0; i < run->subject->blocks.count && !status; i++) {
        const Block *block = run->subject->blocks.items[i];
        Contents *contents = &run->outcome.blocks[i];
        size_t size = (size_t)block->count * type_size(block->type);
        contents->values = arena_allocate(run->arena, 1, size);
        status = aj_array_read(run->setup.blocks[i], contents->values, size);
        aj_array *derivative = derivative_of(run->setup.blocks[i], run->mode);
        if (status || !derivative)
            continue;
        contents->derivatives = arena_allocate(run->arena, 1, derivative_size(block));
        status = aj_array_read(derivative, contents->derivatives, derivative_size(block));
    }
    return status;
}

static bool is_refusal(aj_status status, const char *error) {
    return status == AJ_ERROR_GRADIENT ||
           (status == AJ_ERROR_DEVICE && strstr(error, "needs the Vulkan feature"));
}

typedef struct Opening {
    Contexts *contexts;
    const Side *side;
    Run *run;
} Opening;

static void open_context(void *data) {
    const Opening *opening = data;
    opening->run->context =
        context_for(opening->contexts, opening->side, opening->run->subject->checks);
}

Outcome run_side(Arena *arena, Contexts *contexts, const Case *subject, const Side *side,
                 Tally *tally) {
    Run run = {arena, NULL, subject, side->mode, tally, .outcome.printed.arena = arena};
    // A machine may lack an instruction set.
    if (guard(arena->environment, open_context, &(Opening){contexts, side, &run}) != AJ_OK) {
        const char *error = arena_format(arena, "%s", environment_error(arena->environment));
        *(strstr(error, "ADJOIN_CPU asks") ? &run.outcome.refusal : &run.outcome.error) = error;
        return run.outcome;
    }
    const char *saves = swap_variable(arena, "ADJOIN_SAVE_EVERYTHING",
                                      side->mode == MODE_SAVE_EVERYTHING ? "1" : NULL);
    const char *old = side->variable ? swap_variable(arena, side->variable, side->setting) : NULL;
    aj_set_message_handler(run.context, receive, &run);
    run.context->warning_count = 0; // or one that an earlier case had would not come again

    aj_status status = set_up(arena, run.context, subject, side->mode, &run.setup);
    status = status ? status : launch(&run);
    status = status ? status : download(&run);
    if (status != AJ_OK) {
        const char *error = arena_format(arena, "%s", aj_error(run.context));
        *(is_refusal(status, error) ? &run.outcome.refusal : &run.outcome.error) = error;
    }

    aj_tape_discard(run.context);
    aj_set_forward_mode(run.context, false);
    tear_down(subject, &run.setup);
    aj_set_message_handler(run.context, NULL, NULL);
    if (side->variable)
        swap_variable(arena, side->variable, old);
    swap_variable(arena, "ADJOIN_SAVE_EVERYTHING", saves);
    return run.outcome;
}
