#include "analysis/dependence.h"

#include <stdlib.h>

#include "ir/tile.h"

// Adds `scale` times `form` to `sum`, and says whether the result stays within the limits.
static bool accumulate(Linear *sum, const Linear *form, int64_t scale) {
    sum->constant += scale * form->constant;
    for (uint32_t i = 0; i < form->count; i++) {
        uint32_t at = 0;
        while (at < sum->count && sum->terms[at].value != form->terms[i].value)
            at++;
        if (at == MOST_TERMS)
            return false;
        if (at == sum->count)
            sum->terms[sum->count++] = (Term){form->terms[i].value, 0};
        sum->terms[at].factor += scale * form->terms[i].factor;
        if (llabs(sum->terms[at].factor) > LARGEST_FACTOR)
            return false;
        if (!sum->terms[at].factor)
            sum->terms[at] = sum->terms[--sum->count];
    }
    return llabs(sum->constant) <= LARGEST_CONSTANT;
}

static bool decompose(const Dependence *dependence, const Instruction *instruction, Linear *sum) {
    const Value *operands = instruction->operands.items;
    const Linear *a = instruction->operands.count > 0 ? dependence->forms[operands[0]] : NULL;
    const Linear *b = instruction->operands.count > 1 ? dependence->forms[operands[1]] : NULL;
    if (instruction->op == OP_CONSTANT) {
        sum->constant = integer_of_bits(instruction->type, instruction->bits);
        return -LARGEST_CONSTANT <= sum->constant && sum->constant <= LARGEST_CONSTANT;
    }
    if (!a || type_width(instruction->type) < 32)
        return false;
    if (instruction->op == OP_CAST)
        return type_width(ir_type(dependence->function, operands[0])) <=
                   type_width(instruction->type) &&
               accumulate(sum, a, 1);
    if (instruction->op == OP_NEG || instruction->op == OP_AHEAD)
        return accumulate(sum, a, instruction->op == OP_NEG ? -1 : 1);
    if (b && (instruction->op == OP_ADD || instruction->op == OP_SUB))
        return accumulate(sum, a, 1) && accumulate(sum, b, instruction->op == OP_ADD ? 1 : -1);
    if (b && instruction->op == OP_MUL && !(a->count && b->count))
        return a->count ? accumulate(sum, a, b->constant) : accumulate(sum, b, a->constant);
    return false;
}

Dependence dependence_create(const Function *function) {
    Dependence dependence = {function, {function, {0}}, NULL};
    dependence.forms = NEW_ARRAY(function->arena, const Linear *, function->values.count);
    for (Value value = 1; value < function->values.count; value++) {
        if (!type_in(ir_type(function, value), INTEGERS))
            continue;
        Linear *form = NEW(function->arena, Linear);
        if (!decompose(&dependence, ir_at(function, value), form))
            *form = (Linear){.count = 1, .terms = {{value, 1}}};
        dependence.forms[value] = form;
    }
    return dependence;
}

const Linear *linear_form(Dependence *dependence, Value index) { return dependence->forms[index]; }

static int by_value(const void *a, const void *b) {
    Value first = ((const Term *)a)->value, second = ((const Term *)b)->value;
    return (first > second) - (first < second);
}

size_t spell_terms(const Linear *form, int64_t words[MOST_TERM_WORDS]) {
    Linear sorted = *form;
    qsort(sorted.terms, sorted.count, sizeof(Term), by_value);
    size_t length = 0;
    words[length++] = sorted.count;
    for (uint32_t i = 0; i < sorted.count; i++) {
        words[length++] = sorted.terms[i].value;
        words[length++] = sorted.terms[i].factor;
    }
    return length;
}

Stretch stretch_of(Dependence *dependence, Value index) {
    const Function *function = dependence->function;
    return (Stretch){dependence->forms[ir_span_start(function, index)],
                     ir_span_length(function, index)};
}

static int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }

Range meeting_steps(Range a, Range b, int64_t step) {
    Range moves = {a.low - b.high, a.high - b.low};
    if (!step)
        return moves.low <= 0 && 0 <= moves.high ? (Range){INT64_MIN, INT64_MAX} : (Range){1, 0};
    Range steps = {-floor_quotient(-moves.low, llabs(step)),
                   floor_quotient(moves.high, llabs(step))};
    return step > 0 ? steps : (Range){-steps.high, -steps.low};
}

bool meets_later(Range a, Range b, int64_t step) {
    Range steps = meeting_steps(a, b, step);
    return MAX(steps.low, 1) <= steps.high;
}

bool find_step(const Function *function, const Linear *form, Value loop, int64_t *step) {
    *step = 0;
    for (uint32_t i = 0; loop && i < form->count; i++) {
        const Region *body = &ir_at(function, loop)->control->regions[0];
        Term term = form->terms[i];
        if (term.value == body->arguments.items[0])
            *step = term.factor;
        else if (region_contains(body, ir_at(function, term.value)->region))
            return false;
    }
    return true;
}

// Whether two indices surely differ. With a `loop`, the second belongs to a later iteration.
static bool indices_differ(Dependence *dependence, Value first, Value second, Value loop) {
    if (ranges_apart(range_of(&dependence->ranges, first), range_of(&dependence->ranges, second)))
        return true;
    Stretch a = stretch_of(dependence, first);
    Stretch b = stretch_of(dependence, second);
    Linear gap = *a.start;
    int64_t step;
    return accumulate(&gap, b.start, -1) && !gap.count &&
           find_step(dependence->function, b.start, loop, &step) &&
           !meets_later(constants_of(a), constants_of(b), step);
}

static bool cells_differ(Dependence *dependence, Value first, Value second, Value loop) {
    const Function *function = dependence->function;
    Access a = ir_access(function, first);
    Access b = ir_access(function, second);
    if (a.memory != b.memory)
        return ir_memory_group(function, a.memory) != ir_memory_group(function, b.memory);
    for (uint32_t axis = 0; axis < a.indices.count; axis++)
        if (indices_differ(dependence, a.indices.items[axis], b.indices.items[axis], loop))
            return true;
    return false;
}

bool surely_differ(Dependence *dependence, Value a, Value b) {
    return indices_differ(dependence, a, b, NO_VALUE);
}

bool surely_apart(Dependence *dependence, Value a, Value b) {
    return cells_differ(dependence, a, b, NO_VALUE);
}

bool may_follow(Dependence *dependence, Value earlier, Value later) {
    const Function *function = dependence->function;
    const Region *target = ir_at(function, later)->region;
    const Region *common = ir_at(function, earlier)->region;
    bool exclusive = false;
    for (; !region_contains(common, target); common = common->parent)
        exclusive = region_contains(&ir_at(function, common->owner)->control->regions[1], target);
    if (earlier < later && !exclusive && !surely_apart(dependence, earlier, later))
        return true;
    for (; common->owner; common = common->parent)
        if (ir_op(function, common->owner) == OP_LOOP &&
            !cells_differ(dependence, earlier, later, common->owner))
            return true;
    return false;
}

// An index, as a counter's multiple, a part that is the same throughout the launch, and the rest.
typedef struct Split {
    int64_t step;
    Linear fixed;
    Range rest;
} Split;

static bool split_index(Dependence *dependence, const Variation *variation, Value index,
                        Value counter, Split *split) {
    Stretch stretch = stretch_of(dependence, index);
    const Linear *form = stretch.start;
    *split = (Split){.rest = constants_of(stretch)};
    for (uint32_t i = 0; i < form->count; i++) {
        Term term = form->terms[i];
        Range range = range_of(&dependence->ranges, term.value);
        if (term.value == counter) {
            split->step = term.factor;
        } else if (!variation[term.value]) {
            split->fixed.terms[split->fixed.count++] = term;
        } else if (range.low < -LARGEST_CONSTANT || range.high > LARGEST_CONSTANT) {
            return false;
        } else {
            split->rest.low += term.factor * (term.factor > 0 ? range.low : range.high);
            split->rest.high += term.factor * (term.factor > 0 ? range.high : range.low);
        }
    }
    return true;
}

// Whether the index along one axis of the array tells which value the counter had.
static bool axis_reveals(Dependence *dependence, const Variation *variation, Values accesses,
                         uint32_t axis, Value counter) {
    Split all = {0};
    for (uint32_t i = 0; i < accesses.count; i++) {
        Value index = ir_access(dependence->function, accesses.items[i]).indices.items[axis];
        Split split;
        if (!split_index(dependence, variation, index, counter, &split))
            return false;
        if (i == 0)
            all = split;
        if (split.step != all.step || !accumulate(&split.fixed, &all.fixed, -1) ||
            split.fixed.count)
            return false;
        all.rest = ranges_join(all.rest, split.rest);
    }
    return all.rest.high - all.rest.low < llabs(all.step);
}

bool is_owned(Dependence *dependence, const Variation *variation, Values accesses) {
    const Function *function = dependence->function;
    Access first = ir_access(function, accesses.items[0]);
    if (!ir_array_of(function, first.memory))
        return true;
    bool one_array = true;
    for (uint32_t i = 0; i < accesses.count; i++)
        one_array = one_array && ir_operand(function, accesses.items[i], 0) == first.memory;

    Values counters = function->body.arguments;
    for (uint32_t i = 0; i < counters.count; i++) {
        bool revealed = ir_at(function, counters.items[i])->limit == 1;
        for (uint32_t axis = 0; one_array && !revealed && axis < first.indices.count; axis++)
            revealed = axis_reveals(dependence, variation, accesses, axis, counters.items[i]);
        if (!revealed)
            return false;
    }
    return true;
}

bool find_moving_term(const Function *task, const Variation *variation, const Linear *form,
                      Term *moving) {
    *moving = (Term){0};
    for (uint32_t i = 0; i < form->count; i++) {
        const Instruction *term = ir_at(task, form->terms[i].value);
        if (!variation[form->terms[i].value])
            continue;
        if (moving->value || term->op != OP_ARGUMENT || term->region->owner)
            return false;
        *moving = form->terms[i];
    }
    return true;
}

bool find_distance(Dependence *dependence, const Variation *variation, Value a, Value b,
                   int64_t distance[AJ_MAX_RANK]) {
    const Function *function = dependence->function;
    Access first = ir_access(function, a);
    Access second = ir_access(function, b);
    if (first.memory != second.memory)
        return false;
    for (uint32_t i = 0; i < AJ_MAX_RANK; i++)
        distance[i] = ANY_DISTANCE;
    for (uint32_t axis = 0; axis < first.indices.count; axis++) {
        Stretch own = stretch_of(dependence, first.indices.items[axis]);
        Stretch other = stretch_of(dependence, second.indices.items[axis]);
        const Linear *form = other.start;
        Linear gap = *own.start;
        Term moving;
        if (!accumulate(&gap, form, -1) || gap.count ||
            !find_moving_term(function, variation, form, &moving))
            return false;
        Range steps = meeting_steps(constants_of(own), constants_of(other), moving.factor);
        if (steps.low > steps.high)
            return false;
        if (!moving.value)
            continue;
        int64_t *along = &distance[ir_at(function, moving.value)->index];
        int64_t least = steps.high > 0  ? MAX(steps.low, 1)
                        : steps.low < 0 ? MIN(steps.high, -1)
                                        : 0;
        if (a == b)
            least = 0;
        if (*along != ANY_DISTANCE && *along != least)
            return false;
        *along = least;
    }
    return true;
}
