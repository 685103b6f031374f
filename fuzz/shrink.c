// Each step tries one change, and undoes it unless the case gets simpler and still fails. Rounds go
// on until none helps.

#include "shrink.h"

#include <string.h>

typedef struct Shrinker {
    Draft *draft;
    Arena scratch;
    StillFails *still_fails;
    void *user;
    bool has_changed;
} Shrinker;

static bool keeps(Shrinker *shrinker, const char *before) {
    const char *after = write_draft(&shrinker->scratch, shrinker->draft);
    bool is_kept = strcmp(before, after) != 0 && shrinker->still_fails(shrinker->user, after);
    shrinker->has_changed |= is_kept;
    arena_release(&shrinker->scratch);
    return is_kept;
}

// Sets `*place` to `*value`, and keeps that if the case still fails.
static bool attempt(Shrinker *shrinker, void *place, const void *value, size_t size) {
    const char *before = write_draft(&shrinker->scratch, shrinker->draft);
    void *old = arena_copy(shrinker->draft->arena, place, size);
    memmove(place, value, size);
    if (keeps(shrinker, before))
        return true;
    memcpy(place, old, size);
    return false;
}

#define ATTEMPT(shrinker, place, ...)                                                              \
    attempt(shrinker, &(place), (__typeof__(place)[]){__VA_ARGS__}, sizeof(place))

// ---- Expressions

static uint32_t count_phrases(const Phrase *phrase) {
    uint32_t count = 1;
    for (uint32_t i = 0; i < phrase->operands.count; i++)
        count += count_phrases(phrase->operands.items[i]);
    return count;
}

// Tries the parts of an expression in its place, converted if need be.
static bool promote_part(Shrinker *shrinker, Phrase **place, const Phrase *within) {
    Sort wanted = (*place)->sort;
    for (uint32_t i = 0; i < within->operands.count; i++) {
        Phrase *part = within->operands.items[i];
        Phrase *candidate =
            part->sort.type == wanted.type
                ? part
                : make_phrase(shrinker->draft->arena, wanted, "aj.cast($0, $T)", part, NULL);
        bool fits = part->sort.type && part->sort.rank == wanted.rank &&
                    part->sort.rows == wanted.rows && part->sort.columns == wanted.columns;
        if (fits && count_phrases(candidate) < count_phrases(*place) &&
            ATTEMPT(shrinker, *place, candidate))
            return true;
        if (promote_part(shrinker, place, part))
            return true;
    }
    return false;
}

static void shrink_operands(Shrinker *shrinker, Phrase *phrase);

static void shrink_expression(Shrinker *shrinker, Phrase **place) {
    Phrase *old = *place;
    for (Bits number = 0; old->sort.type && number < 2; number++) {
        Bits bits = convert_bits(old->sort.type, AJ_U1, number);
        Phrase *literal = literal_phrase(shrinker->draft->arena, old->sort, bits);
        if (!strcmp(literal->pattern, old->pattern) || ATTEMPT(shrinker, *place, literal))
            return;
    }
    while ((*place)->sort.type && promote_part(shrinker, place, *place))
        continue;
    shrink_operands(shrinker, *place);
}

// The least that still fails, as far as halving finds it.
static void shrink_count(Shrinker *shrinker, uint32_t *count) {
    for (uint32_t step = *count; step; step /= 2)
        while (step <= *count && ATTEMPT(shrinker, *count, *count - step))
            continue;
}

static void shrink_operands(Shrinker *shrinker, Phrase *phrase) {
    shrink_count(shrinker, &phrase->number);
    for (uint32_t i = 0; i < phrase->operands.count; i++)
        shrink_expression(shrinker, &phrase->operands.items[i]);
}

// ---- Statements

static Phrases spliced(Arena *arena, Phrases list, uint32_t position, Phrases instead) {
    Phrases result = {0};
    for (uint32_t i = 0; i < list.count; i++) {
        if (i != position)
            PUSH(arena, &result, list.items[i]);
        for (uint32_t k = 0; i == position && k < instead.count; k++)
            PUSH(arena, &result, instead.items[k]);
    }
    return result;
}

// Last first, so that uses go before their definitions.
static void drop_statements(Shrinker *shrinker, Phrases *list) {
    Arena *arena = shrinker->draft->arena;
    for (uint32_t i = list->count; i-- > 0;) {
        Phrase *statement = list->items[i];
        if (ATTEMPT(shrinker, *list, spliced(arena, *list, i, (Phrases){0})))
            continue;
        drop_statements(shrinker, &statement->otherwise);
        drop_statements(shrinker, &statement->body);
        if (statement->body.count &&
            ATTEMPT(shrinker, *list, spliced(arena, *list, i, statement->body)))
            continue;
        if (statement->otherwise.count)
            ATTEMPT(shrinker, *list, spliced(arena, *list, i, statement->otherwise));
    }
}

static void shrink_statements(Shrinker *shrinker, Phrases list) {
    for (uint32_t i = list.count; i-- > 0;) {
        shrink_statements(shrinker, list.items[i]->otherwise);
        shrink_statements(shrinker, list.items[i]->body);
        shrink_operands(shrinker, list.items[i]);
    }
}

// ---- Arguments

static void shrink_window(Shrinker *shrinker, Window *window, int fixed_axes) {
    Window plain = *window;
    plain.offset = 0;
    make_contiguous(&plain);
    ATTEMPT(shrinker, *window, plain);
    bool is_contiguous = !memcmp(plain.strides, window->strides, sizeof plain.strides);
    for (int axis = 0; axis < window->rank - fixed_axes; axis++) {
        for (int64_t step = window->shape[axis] - 1; step > 0; step /= 2) {
            Window smaller = *window;
            smaller.shape[axis] -= step;
            if (is_contiguous)
                make_contiguous(&smaller);
            if (smaller.shape[axis] > 0)
                ATTEMPT(shrinker, *window, smaller);
        }
    }
}

static void shrink_arguments(Shrinker *shrinker) {
    Draft *draft = shrinker->draft;
    ATTEMPT(shrinker, draft->checks, CHECKS_OFF);
    shrink_count(shrinker, &draft->relaunches);
    for (uint32_t i = 0; i < draft->parameters.count; i++) {
        Argument *argument = &draft->parameters.items[i]->argument;
        if (argument->block)
            shrink_window(shrinker, &argument->window, draft->parameters.items[i]->fixed_axes);
        else if (argument->bits && !ATTEMPT(shrinker, argument->bits, 0))
            ATTEMPT(shrinker, argument->bits, convert_bits(argument->type, AJ_U1, 1));
    }
    for (uint32_t i = 0; i < draft->blocks.count; i++) {
        Block *block = draft->blocks.items[i];
        ATTEMPT(shrinker, block->has_derivative, false);
        for (Flavour flavour = 0; flavour < block->flavour; flavour++)
            ATTEMPT(shrinker, block->flavour, flavour);
        shrink_count(shrinker, &block->count);
    }
}

void shrink_draft(Draft *draft, StillFails *still_fails, void *user) {
    Shrinker shrinker = {
        draft, {.environment = draft->arena->environment}, still_fails, user, true};
    while (shrinker.has_changed) {
        shrinker.has_changed = false;
        drop_statements(&shrinker, &draft->body);
        drop_statements(&shrinker, &draft->functions);
        if (shrinker.has_changed)
            continue;
        shrink_statements(&shrinker, draft->body);
        shrink_statements(&shrinker, draft->functions);
        if (!shrinker.has_changed)
            shrink_arguments(&shrinker);
    }
}
