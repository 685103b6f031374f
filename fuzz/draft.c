#include "draft.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

Phrase *make_phrase(Arena *arena, Sort sort, const char *pattern, ...) {
    Phrase *phrase = NEW(arena, Phrase);
    *phrase = (Phrase){.pattern = pattern, .sort = sort};
    Phrase *operands[10];
    uint32_t count = 0;
    va_list list;
    va_start(list, pattern);
    while ((operands[count] = va_arg(list, Phrase *)))
        count++;
    va_end(list);
    for (uint32_t i = 0; i < count; i++)
        PUSH(arena, &phrase->operands, operands[i]);
    return phrase;
}

Phrase *literal_phrase(Arena *arena, Sort sort, Bits bits) {
    const char *digits = spell_number(arena, sort.type, bits);
    if (type_in(sort.type, FLOATS) && !isfinite(float_of_bits(sort.type, bits)))
        digits = arena_format(arena, "float('%s')", digits);
    else if (!strcmp(digits, "-0"))
        digits = "-0.0";
    const char *scalar = arena_format(arena, "$T(%s)", digits);
    return make_phrase(arena, sort,
                       sort.rank ? arena_format(arena, "aj.tile.full($S, %s)", scalar) : scalar,
                       NULL);
}

int64_t make_contiguous(Window *window) {
    int64_t count = 1;
    for (int axis = window->rank; axis-- > 0; count *= MAX(window->shape[axis], 1))
        window->strides[axis] = count;
    return count;
}

// ---- Writing

// An operand between these needs no brackets of its own.
static bool is_delimited(const char *pattern, const char *at) {
    bool opens = at == pattern || strchr("([", at[-1]) ||
                 (at - pattern >= 2 && strchr(",=", at[-2]) && at[-1] == ' ' &&
                  (at - pattern == 2 || !strchr("=!<>", at[-3]) || at[-2] == ','));
    return opens && (!at[2] || strchr(",)]", at[2]));
}

// Whether a pattern has no operator outside all brackets.
static bool is_atom(const char *pattern) {
    int depth = 0;
    for (const char *at = pattern; *at; at++) {
        depth += !!strchr("([", *at) - !!strchr(")]", *at);
        if (!depth && strchr(" -~", *at))
            return false;
    }
    return true;
}

static void write_phrase(Text *text, const Phrase *phrase, int indent) {
    Sort sort = phrase->sort;
    for (const char *at = phrase->pattern; *at; at++) {
        if (*at == '\n') {
            text_format(text, "\n%*s", indent, "");
        } else if (*at != '$') {
            text_append(text, at, 1);
        } else if (*++at == 'T') {
            text_format(text, "aj.%s", type_name(sort.type));
        } else if (*at == 'N') {
            text_format(text, "%u", phrase->number);
        } else if (*at == 'S' && sort.rank == 1) {
            text_format(text, "(%u,)", sort.columns);
        } else if (*at == 'S') {
            text_format(text, "(%u, %u)", sort.rows, sort.columns);
        } else {
            const Phrase *operand = phrase->operands.items[*at - '0'];
            bool is_bare = is_atom(operand->pattern) || is_delimited(phrase->pattern, at - 1);
            text_add(text, is_bare ? "" : "(");
            write_phrase(text, operand, indent);
            text_add(text, is_bare ? "" : ")");
        }
    }
}

static void write_statements(Text *text, Phrases statements, int indent) {
    if (!statements.count)
        text_format(text, "%*spass\n", indent, "");
    for (uint32_t i = 0; i < statements.count; i++) {
        const Phrase *statement = statements.items[i];
        text_format(text, "%*s", indent, "");
        write_phrase(text, statement, indent);
        text_add(text, "\n");
        if (statement->pattern[strlen(statement->pattern) - 1] == ':')
            write_statements(text, statement->body, indent + 4);
        if (statement->otherwise.count) {
            text_format(text, "%*selse:\n", indent, "");
            write_statements(text, statement->otherwise, indent + 4);
        }
    }
}

static bool mentions(const char *code, const char *name) {
    for (const char *at = code; (at = strstr(at, name)); at++)
        if (!isalnum((unsigned char)at[-1]) && !isalnum((unsigned char)at[strlen(name)]))
            return true;
    return false;
}

const char *write_draft(Arena *arena, const Draft *draft) {
    Text body = {.arena = arena}, arguments = body, parameters = body, text = body;
    write_statements(&body, draft->body, 4);
    if (draft->checks)
        text_add(&text, draft->checks == CHECKS_ON ? "# checks\n" : "# debug\n");
    if (draft->relaunches)
        text_format(&text, "# launches %u\n", draft->relaunches + 1);
    for (uint32_t i = 0; i < draft->blocks.count; i++) {
        bool is_used = false;
        for (uint32_t k = 0; k < draft->parameters.count; k++) {
            const Argument *argument = &draft->parameters.items[k]->argument;
            is_used |=
                argument->block == draft->blocks.items[i] && mentions(body.data, argument->name);
        }
        if (is_used)
            write_block(&text, draft->blocks.items[i]);
    }
    for (uint32_t i = 0; i < draft->parameters.count; i++) {
        const Declaration *parameter = draft->parameters.items[i];
        if (!mentions(body.data, parameter->argument.name))
            continue;
        write_argument(&arguments, &parameter->argument);
        text_format(&parameters, "%s%s: %s", parameters.length ? ",\n         " : "",
                    parameter->argument.name, parameter->annotation);
    }
    text_format(&text, "%simport adjoin as aj\n\n", text_string(&arguments));
    if (draft->functions.count)
        write_statements(&text, draft->functions, 0);
    text_format(&text, "@aj.kernel\ndef case(%s):\n%s", text_string(&parameters), body.data);
    return text_string(&text);
}
