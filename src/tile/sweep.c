// Visits the elements that a lane holds: one after another where they are registers, and otherwise
// in a loop for each digit of the layout.

#include "tile/distributor.h"

void begin_where(Distributor *distributor, Value condition) {
    if (condition)
        ir_begin_if(builder_of(distributor), condition);
}

void end_where(Distributor *distributor, Value condition) {
    if (condition)
        ir_end(builder_of(distributor), NO_VALUES);
}

Value begin_counting(Distributor *distributor, Value trips) {
    Builder *builder = builder_of(distributor);
    ir_begin_loop(builder, trips, ir_boolean(builder, true), NO_VALUES);
    return builder->region->arguments.items[0];
}

void end_counting(Distributor *distributor) {
    Value go = ir_boolean(builder_of(distributor), true);
    ir_end(builder_of(distributor), VALUES(go));
}

// A sum of the digits that vary at run time, and of those that do not.
typedef struct Tally {
    Value varying;
    uint32_t constant;
} Tally;

// The digits chosen so far.
typedef struct Position {
    Tally places[2], numbers[2], element;
    Value is_live;
} Position;

typedef struct Sweep {
    Distributor *distributor;
    const TileLayout *layout;
    Visitor *visitor;
    void *data;
    uint32_t most_unrolled;
    bool overhangs[2];
} Sweep;

static Tally plus(Builder *builder, Tally tally, Tally digit, uint32_t factor) {
    if (digit.varying)
        tally.varying =
            add_multiple(builder, tally.varying ? tally.varying : ir_integer(builder, AJ_I32, 0),
                         digit.varying, factor);
    tally.constant += digit.constant * factor;
    return tally;
}

static Value total(Builder *builder, Tally tally) {
    if (!tally.varying)
        return ir_integer(builder, AJ_I32, tally.constant);
    return tally.constant ? ir_with(builder, OP_ADD, tally.varying, tally.constant) : tally.varying;
}

static Value both(Builder *builder, Value a, Value b) {
    return a ? ir_binary(builder, OP_AND, a, b) : b;
}

static void visit(const Sweep *sweep, const Position *position) {
    Builder *builder = builder_of(sweep->distributor);
    Point point = {.element = total(builder, position->element), .is_live = position->is_live};
    for (TileAxis axis = ROWS; axis <= COLUMNS; axis++) {
        uint32_t extent = sweep->layout->shape.extents[axis];
        Value place = total(builder, position->places[axis]);
        if (sweep->overhangs[axis]) {
            point.is_live = both(builder, point.is_live, ir_with(builder, OP_LT, place, extent));
            place = ir_with(builder, OP_MIN, place, extent - 1);
        }
        point.places[axis] = place;
        point.numbers[axis] = total(builder, position->numbers[axis]);
    }
    sweep->distributor->visits++;
    sweep->visitor(sweep->distributor, point, sweep->data);
}

// Chooses the elements' digits among the first `count`, the most significant outermost.
static void descend(const Sweep *sweep, uint32_t count, Position position) {
    const Digit *digits = sweep->layout->digits;
    Builder *builder = builder_of(sweep->distributor);
    while (count && digits[count - 1].of_lane)
        count--;
    if (!count) {
        visit(sweep, &position);
        return;
    }
    Digit digit = digits[--count];
    uint32_t weight = 1, weight_on_axis = 1;
    for (uint32_t i = 0; i < count; i++) {
        weight *= digits[i].of_lane ? 1 : digits[i].size;
        weight_on_axis *= digits[i].of_lane || digits[i].axis != digit.axis ? 1 : digits[i].size;
    }
    bool unrolls = weight * digit.size <= sweep->most_unrolled;
    for (uint32_t turn = 0; turn < (unrolls ? digit.size : 1); turn++) {
        Tally value = {.constant = turn};
        if (!unrolls)
            value.varying =
                begin_counting(sweep->distributor, small_integer(sweep->distributor, digit.size));
        Position next = position;
        next.places[digit.axis] = plus(builder, next.places[digit.axis], value, digit.step);
        next.numbers[digit.axis] = plus(builder, next.numbers[digit.axis], value, weight_on_axis);
        next.element = plus(builder, next.element, value, weight);
        descend(sweep, count, next);
        if (!unrolls)
            end_counting(sweep->distributor);
    }
}

void sweep(Distributor *distributor, const TileLayout *layout, Visitor *visitor, void *data) {
    Builder *builder = builder_of(distributor);
    uint32_t lanes = distributor->plan->lanes;
    Position start = {0};
    uint32_t below = 1;
    uint32_t furthest[2] = {0};
    for (const Digit *digit = layout->digits; digit < layout->digits + layout->count; digit++) {
        furthest[digit->axis] += (digit->size - 1) * digit->step;
        if (!digit->of_lane)
            continue;
        Value value = divide_by(builder, distributor->lane, below);
        below *= digit->size;
        value = below < lanes ? remainder_by(builder, value, digit->size) : value;
        start.places[digit->axis] =
            plus(builder, start.places[digit->axis], (Tally){.varying = value}, digit->step);
    }
    if (below < lanes)
        start.is_live = ir_with(builder, OP_LT, distributor->lane, below);
    const uint32_t *extents = layout->shape.extents;
    // Unrolling serves to keep a tile in registers, and so does nothing for one that cannot fit.
    bool fits = layout_elements(layout) <= LANE_REGISTERS;
    Sweep all = {distributor,
                 layout,
                 visitor,
                 data,
                 fits ? distributor->most_unrolled : 0,
                 {furthest[ROWS] >= extents[ROWS], furthest[COLUMNS] >= extents[COLUMNS]}};
    descend(&all, layout->count, start);
}
