#include "compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *suffix_of(Mode mode) { return mode == MODE_FORWARD ? ".dual" : ".grad"; }

static Bits derivative_bits(const Block *block, const Contents *contents, uint32_t position) {
    Type type = derivative_type(block);
    return load_bits(type, contents->derivatives + (size_t)position * type_size(type));
}

static const char *spell_expected(Arena *arena, Type type, Number number) {
    if (number.knowledge)
        return number.knowledge == DRAWN ? "drawn at random" : "anything";
    const char *low = spell_number(arena, type, bits_of_rank(type, number.low));
    return is_exact(number)
               ? low
               : arena_format(arena, "%s to %s", low,
                              spell_number(arena, type, bits_of_rank(type, number.high)));
}

static const char *spell_ball(Arena *arena, Ball ball) {
    return isinf(ball.radius) ? "anything"
                              : arena_format(arena, "%.17g within %.2g", ball.middle, ball.radius);
}

// ---- Against the reference

static void count_value(const Comparison *comparison, bool is_known) {
    if (comparison->tally)
        ++*(is_known ? &comparison->tally->compared : &comparison->tally->unknown);
}

static const char *compare_values(const Comparison *comparison, const Block *block,
                                  const Contents *contents) {
    Type type = block->type;
    for (uint32_t i = 0; i < value_count(block); i++) {
        Number wanted = comparison->expectation->blocks[block->position].values[i];
        if (wanted.knowledge == DRAWN)
            wanted = exact_number(
                type,
                block_value(block, comparison->interpreted->blocks[block->position].values, i));
        Bits bits = block_value(block, contents->values, i);
        int64_t rank = rank_of_bits(type, bits);
        // A truth value is a byte of 0 or 1, which load_bits does not ask.
        bool is_malformed = type == AJ_U1 && (uint8_t)contents->values[i] > 1;
        if (bits != block_value(block, block->data, i) || !is_exact(wanted))
            count_value(comparison, !wanted.knowledge);
        if (is_malformed || (!wanted.knowledge && (rank < wanted.low || rank > wanted.high)))
            return arena_format(comparison->arena, "%s[%u] is %s, and should be %s", block->name, i,
                                is_malformed ? "a byte above 1"
                                             : spell_number(comparison->arena, type, bits),
                                spell_expected(comparison->arena, type, wanted));
    }
    return NULL;
}

static const char *compare_derivatives(const Comparison *comparison, const Block *block, Mode mode,
                                       const Contents *contents) {
    const Expected *expected = &comparison->expectation->blocks[block->position];
    Type type = derivative_type(block);
    for (uint32_t i = 0; contents->derivatives && i < value_count(block); i++) {
        Ball wanted = (mode == MODE_FORWARD ? expected->duals : expected->gradients)[i];
        Bits bits = derivative_bits(block, contents, i);
        if (wanted.middle != block->seeds[i] || isinf(wanted.radius))
            count_value(comparison, !isinf(wanted.radius));
        if (!isinf(wanted.radius) &&
            !(fabs(float_of_bits(type, bits) - wanted.middle) <= wanted.radius))
            return arena_format(comparison->arena, "%s%s[%u] is %s, and should be %s", block->name,
                                suffix_of(mode), i, spell_number(comparison->arena, type, bits),
                                spell_ball(comparison->arena, wanted));
    }
    return NULL;
}

// Iterations print in any order, so this adds up the lines' hashes.
static uint64_t hash_lines(const Text *text) {
    uint64_t sum = 0;
    for (const char *line = text_string(text); *line;) {
        size_t length = strcspn(line, "\n");
        sum += hash_bytes(line, length);
        line += length + (line[length] == '\n');
    }
    return sum;
}

const char *compare_with_reference(const Comparison *comparison, Mode mode,
                                   const Outcome *outcome) {
    const char *difference = NULL;
    for (uint32_t i = 0; i < comparison->subject->blocks.count && !difference; i++)
        difference =
            compare_values(comparison, comparison->subject->blocks.items[i], &outcome->blocks[i]);
    for (uint32_t i = 0; i < comparison->subject->blocks.count && !difference; i++)
        difference = compare_derivatives(comparison, comparison->subject->blocks.items[i], mode,
                                         &outcome->blocks[i]);
    if (!difference && comparison->expectation->prints_exactly &&
        hash_lines(&outcome->printed) != hash_lines(&comparison->interpreted->printed))
        return "it prints other lines than the interpreter";
    return difference;
}

// ---- Against a twin

static const char *compare_one(const Comparison *comparison, const Side *side, const char *name,
                               uint32_t position, Type type, Bits mine, Bits theirs) {
    if (rank_of_bits(type, mine) == rank_of_bits(type, theirs))
        return NULL;
    const char *first = spell_number(comparison->arena, type, mine);
    return arena_format(comparison->arena, "%s[%u] is %s, and on '%s' it is %s", name, position,
                        first, side->twin->name, spell_number(comparison->arena, type, theirs));
}

// Gradients are sums, whose order only the interpreter fixes.
const char *compare_bits(const Comparison *comparison, const Side *side, const Outcome *outcome,
                         const Outcome *twin) {
    bool is_ordered = !strcmp(side->device, "interp");
    if (comparison->expectation->depends_on_order && !is_ordered)
        return NULL;
    const char *difference = NULL;
    for (uint32_t k = 0; k < comparison->subject->blocks.count; k++) {
        const Block *block = comparison->subject->blocks.items[k];
        const Contents *mine = &outcome->blocks[k], *theirs = &twin->blocks[k];
        const char *derivative =
            arena_format(comparison->arena, "%s%s", block->name, suffix_of(side->mode));
        for (uint32_t i = 0; i < value_count(block) && !difference; i++) {
            difference = compare_one(comparison, side, block->name, i, block->type,
                                     block_value(block, mine->values, i),
                                     block_value(block, theirs->values, i));
            if (!difference && mine->derivatives && is_ordered && outcome->gathers == twin->gathers)
                difference =
                    compare_one(comparison, side, derivative, i, derivative_type(block),
                                derivative_bits(block, mine, i), derivative_bits(block, theirs, i));
        }
    }
    return difference;
}

// ---- Listings

void list_inputs(Text *text, const Case *subject) {
    for (uint32_t k = 0; k < subject->blocks.count; k++) {
        const Block *block = subject->blocks.items[k];
        for (uint32_t i = 0; i < value_count(block); i++)
            text_format(text, "%s[%u] = %s\n", block->name, i,
                        spell_number(text->arena, block->type, block_value(block, block->data, i)));
        for (uint32_t i = 0; block->has_derivative && i < value_count(block); i++)
            text_format(text, "%s.seed[%u] = %g\n", block->name, i, block->seeds[i]);
    }
}

void list_expectation(Text *text, const Case *subject, const Expectation *expectation) {
    for (uint32_t k = 0; k < subject->blocks.count; k++) {
        const Block *block = subject->blocks.items[k];
        const Expected *expected = &expectation->blocks[k];
        for (uint32_t i = 0; i < value_count(block); i++)
            text_format(text, "%s[%u] = %s\n", block->name, i,
                        spell_expected(text->arena, block->type, expected->values[i]));
        for (uint32_t i = 0; block->has_derivative && i < value_count(block); i++)
            text_format(text, "%s.grad[%u] = %s\n", block->name, i,
                        spell_ball(text->arena, expected->gradients[i]));
        for (uint32_t i = 0; block->has_derivative && i < value_count(block); i++)
            text_format(text, "%s.dual[%u] = %s\n", block->name, i,
                        spell_ball(text->arena, expected->duals[i]));
    }
}

void list_outcome(Text *text, const Case *subject, Mode mode, const Outcome *outcome) {
    if (outcome->error || outcome->refusal) {
        text_format(text, "%s\n", outcome->error ? outcome->error : outcome->refusal);
        return;
    }
    for (uint32_t k = 0; k < subject->blocks.count; k++) {
        const Block *block = subject->blocks.items[k];
        const Contents *contents = &outcome->blocks[k];
        for (uint32_t i = 0; i < value_count(block); i++)
            text_format(
                text, "%s[%u] = %s\n", block->name, i,
                spell_number(text->arena, block->type, block_value(block, contents->values, i)));
        for (uint32_t i = 0; contents->derivatives && i < value_count(block); i++)
            text_format(text, "%s%s[%u] = %s\n", block->name, suffix_of(mode), i,
                        spell_number(text->arena, derivative_type(block),
                                     derivative_bits(block, contents, i)));
    }
    text_add(text, text_string(&outcome->printed));
}
