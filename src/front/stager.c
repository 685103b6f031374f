// The evaluator's errors, limits and names.
//
// A frame has one table from a name to its innermost variable, which links to those it shadows.
// So a look-up costs the same however deep the blocks are.

#include <string.h>

#include "front/stager.h"
#include "ir/rewrite.h"

Stager *stager_create(Arena *arena, Prelude *prelude, Kernel *kernel) {
    Stager *stager = NEW(arena, Stager);
    stager->arena = arena;
    prelude_equip(prelude, stager);
    stager->is_staging = kernel != NULL;
    stager->clock = stager->is_staging;
    stager->kernel = kernel ? kernel : kernel_create(arena, "constants");
    stager->builder = builder_for(function_create(arena, stager->kernel));
    return stager;
}

Function *stager_finish(Stager *stager) {
    Function *function = stager->builder.function;
    return stager->is_reordered ? function_copy(stager->arena, function) : function;
}

const Location *here(Stager *stager) {
    const Frame *frame = stager->frame;
    if (!frame || !stager->node)
        return NULL;
    const Location *last = stager->last;
    if (last && last->offset == stager->node->offset && last->length == stager->node->length &&
        last->source == frame->source && last->caller == frame->caller)
        return last;
    Location location = {frame->source, stager->node->offset, stager->node->length, NULL,
                         frame->caller};
    if (frame->caller && frame->function)
        location.function = frame->function->node->declaration->name;
    return stager->last = arena_copy(stager->kernel->arena, &location, sizeof location);
}

void reject_as(Stager *stager, aj_cause cause, const char *format, ...) {
    const Location *location = here(stager);
    va_list arguments;
    va_start(arguments, format);
    report_list(stager->arena->environment, AJ_ERROR_COMPILE, location, format, arguments);
    va_end(arguments);
    stager->arena->environment->cause = cause;
    unwind(stager->arena->environment);
}

void caution(Stager *stager, const char *format, ...) {
    if (stager->frame->source->is_prelude ||
        map_insert(stager->arena, &stager->warnings, (const void *)&stager->node, sizeof(void *))
            ->number++)
        return;
    Text text = {.arena = stager->arena};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    warn(stager->arena->environment, here(stager), "%s", text_string(&text));
}

void spend_steps(Stager *stager, Integer steps) {
    uint32_t lowered = stager->arena->environment->step_limit;
    uint32_t limit = lowered ? lowered : STEP_LIMIT;
    if (steps > limit - (Integer)stager->steps)
        reject_as(stager, AJ_CAUSE_OTHER,
                  "compiling this takes more than %u steps; make sure that each compile-time loop "
                  "ends, and use a run-time loop for a long one",
                  limit);
    stager->steps += (uint32_t)steps;
}

void descend(Stager *stager) {
    spend_steps(stager, 1);
    if (++stager->recursion > RECURSION_LIMIT)
        reject_as(stager, AJ_CAUSE_OTHER,
                  "calls, blocks and expressions are nested more than %d deep in all",
                  RECURSION_LIMIT);
}

Frame *new_frame(Stager *stager, const Source *source, void *scope, const Frame *closure) {
    spend_steps(stager, 16);
    Frame *frame = NEW(stager->arena, Frame);
    frame->source = source;
    frame->scope = scope;
    frame->closure = frame->captured = closure;
    return frame;
}

Variable *find_variable(const Frame *frame, const char *name) {
    Word *word = map_find(&frame->names, name, strlen(name));
    return word ? word->pointer : NULL;
}

Variable *add_variable(Stager *stager, const char *name, Object *object) {
    Variable *variable = NEW(stager->arena, Variable);
    Word *word = map_insert(stager->arena, &stager->frame->names, name, strlen(name));
    *variable = (Variable){
        .name = name, .object = object, .shadowed = word->pointer, .birth = stager->clock};
    word->pointer = variable;
    PUSH(stager->arena, &stager->frame->variables, variable);
    return variable;
}

void drop_variables(Stager *stager, uint32_t count) {
    for (Frame *frame = stager->frame; frame->variables.count > count; frame->variables.count--) {
        const Variable *last = LAST(frame->variables);
        map_find(&frame->names, last->name, strlen(last->name))->pointer = last->shadowed;
    }
}

Object *look_up_name(Stager *stager, const char *name) {
    Variable *variable = find_variable(stager->frame, name);
    bool was_loop_target = !variable && map_find(&stager->frame->loop_names, name, strlen(name));
    for (const Frame *frame = stager->frame->closure; frame && !variable; frame = frame->closure)
        variable = find_variable(frame, name);
    if (variable && variable->lost_at)
        reject_lost(stager, variable);
    // A variable from outside the kernel is shared by every compilation, and cannot be lost.
    if (variable && variable->birth)
        variable->last_read = stager->clock;
    Object *object = variable ? variable->object : NULL;
    if (!object && stager->frame->scope)
        object = ask_name(stager, stager->frame->scope, name);
    bool is_private = !strncmp(name, "__", 2) && !stager->frame->source->is_prelude;
    if (!object && !is_private && strcmp(name, "aj") != 0)
        object = find_builtin(stager, name);
    if (object && was_loop_target)
        caution(stager,
                "this is the '%s' from outside the function, as the loop's variable ended with its "
                "loop; rename one of them",
                name);
    if (object)
        return object;
    if (map_find(&stager->frame->names, name, strlen(name)))
        reject_as(stager, AJ_CAUSE_NAME,
                  "'%s' is not defined here: a variable ends with the block that first assigns it, "
                  "so assign it before that block",
                  name);
    if (!strcmp(name, "aj"))
        reject_as(stager, AJ_CAUSE_NAME,
                  "'aj' is not defined; begin the file with 'import adjoin as aj'");
    const char *path = arena_format(stager->arena, "aj.%s", name);
    if (find_builtin(stager, path))
        reject_as(stager, AJ_CAUSE_NAME, "'%s' is not defined; did you mean '%s'?", name, path);
    reject_as(stager, AJ_CAUSE_NAME, "'%s' is not defined", name);
}
