// Matches the arguments of a call to the parameters of a function, or of a builtin.
#include <string.h>

#include "front/builtin.h"

// The parameters of a function or a builtin, and the argument that each receives.
typedef struct Slot {
    const char *name;
    size_t length;
    bool is_positional;
    Object *value;
} Slot;

typedef struct Matching {
    const char *function;
    Slot *slots;
    uint32_t count;
    bool takes_positional, takes_named;
    aj_cause cause; // of a mismatch
    Arguments rest;
} Matching;

static void match_named(Stager *stager, Matching *matching, Object *key, Object *value) {
    for (Slot *slot = matching->slots; slot < matching->slots + matching->count; slot++) {
        if (!slot->name || strncmp(slot->name, key->text, slot->length) != 0 ||
            key->text[slot->length])
            continue;
        if (slot->value)
            reject_as(stager, matching->cause, "%s() is given '%s' twice", matching->function,
                      key->text);
        slot->value = value;
        return;
    }
    if (!matching->takes_named)
        reject_as(stager, matching->cause, "%s() has no parameter '%s'", matching->function,
                  key->text);
    set_entry(stager, matching->rest.named, key, value);
}

static void match_arguments(Stager *stager, Matching *matching, Arguments arguments) {
    Objects positional = arguments.positional;
    uint32_t used = 0;
    for (; used < MIN(matching->count, positional.count) && matching->slots[used].is_positional;
         used++)
        matching->slots[used].value = positional.items[used];
    if (used < positional.count && !matching->takes_positional)
        reject_as(stager, matching->cause,
                  "%s() takes at most %u positional argument%s but is given %u", matching->function,
                  used, used == 1 ? "" : "s", positional.count);
    if (used < positional.count)
        matching->rest.positional = (Objects){positional.items + used, positional.count - used, 0};
    matching->rest.named = matching->takes_named ? dict_object(stager) : NULL;
    for (uint32_t i = 0; arguments.named && i < arguments.named->items.count; i++)
        match_named(stager, matching, arguments.named->keys->keys.items[i],
                    arguments.named->items.items[i]);
}

static _Noreturn void reject_missing(Stager *stager, const Matching *matching, Slot slot) {
    reject_as(stager, matching->cause, "%s() is missing the argument '%.*s'", matching->function,
              (int)slot.length, slot.name);
}

// Python's own functions know better what to make of the host's objects.
static bool is_for_host(const Object *callee, Arguments arguments) {
    bool has_foreign = false;
    for (uint32_t i = 0; i < arguments.positional.count; i++)
        has_foreign |= arguments.positional.items[i]->kind == KIND_FOREIGN;
    return has_foreign && callee->handle && is_python_builtin(callee->builtin) &&
           callee->builtin->run != builtin_print;
}

Object *call_builtin(Stager *stager, Object *callee, Arguments arguments) {
    const Builtin *builtin = callee->builtin;
    Object *answer =
        is_for_host(callee, arguments) ? call_in_host(stager, callee, arguments) : NULL;
    if (answer)
        return answer;
    if (!builtin->run)
        reject(stager, "'%s' is a module, and cannot be called", builtin->path);
    Slot slots[BUILTIN_PARAMETER_LIMIT];
    aj_cause cause = strcmp(builtin->path, "range") != 0 ? AJ_CAUSE_TYPE : AJ_CAUSE_SYNTAX;
    Matching matching = {.function = builtin->path, .slots = slots, .cause = cause};
    for (const char *word = builtin->parameters; *word; word += *word == ' ') {
        if (*word != '*')
            slots[matching.count++] =
                (Slot){word, strcspn(word, "? "), !matching.takes_positional, NULL};
        else if (word[1] == '*')
            matching.takes_named = true;
        else
            matching.takes_positional = true;
        word += strcspn(word, " ");
    }
    match_arguments(stager, &matching, arguments);
    Call call = {.builtin = builtin, .rest = matching.rest};
    for (uint32_t i = 0; i < matching.count; i++) {
        bool is_optional = slots[i].name[slots[i].length] == '?';
        if (!slots[i].value && !is_optional)
            reject_missing(stager, &matching, slots[i]);
        if (slots[i].value && (!is_optional || slots[i].value->kind != KIND_NONE))
            call.arguments[i] = slots[i].value;
    }
    return builtin->run(stager, &call);
}

Objects match_formals(Stager *stager, const Definition *function, Arguments arguments) {
    const Declaration *declaration = function->node->declaration;
    uint32_t count = declaration->formals.count;
    Matching matching = {.function = declaration->name,
                         .slots = NEW_ARRAY(stager->arena, Slot, count),
                         .count = count,
                         .cause = AJ_CAUSE_SYNTAX};
    for (uint32_t i = 0; i < count; i++) {
        const Formal *formal = &declaration->formals.items[i];
        matching.takes_positional |= formal->kind == FORMAL_REST;
        matching.takes_named |= formal->kind == FORMAL_KEYWORDS;
        if (formal->kind <= FORMAL_KEYWORD_ONLY)
            matching.slots[i] = (Slot){formal->name->text, formal->name->length,
                                       formal->kind == FORMAL_PLAIN, NULL};
    }
    match_arguments(stager, &matching, arguments);
    Objects values = {NEW_ARRAY(stager->arena, Object *, count), count, count};
    for (uint32_t i = 0; i < count; i++) {
        FormalKind kind = declaration->formals.items[i].kind;
        Object *given = matching.slots[i].value;
        values.items[i] = kind == FORMAL_REST
                              ? compound_object(stager, KIND_TUPLE, matching.rest.positional)
                          : kind == FORMAL_KEYWORDS ? matching.rest.named
                          : given                   ? given
                                                    : function->defaults.items[i];
        if (!values.items[i])
            reject_missing(stager, &matching, matching.slots[i]);
    }
    return values;
}
