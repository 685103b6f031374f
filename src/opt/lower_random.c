// Makes `random` a pure function of the launch's key, the iteration, and how many numbers the
// iteration has drawn. So every device draws the same numbers, and a replay draws them again.
//
// The function is Threefry-2x32 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
// easy as 1, 2, 3", 2011), which needs only 32-bit addition, rotation and exclusive or.

#include "ir/rewrite.h"
#include "opt/lower.h"

enum { ROUNDS = 16 };

typedef struct Pair {
    Value words[2];
} Pair;

typedef struct Drawer {
    Rewriter rewriter;
    Pair key;
    Value draws;
} Drawer;

static Pair threefry(Builder *builder, Pair key, Pair counter) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    Value parity = ir_binary(builder, OP_XOR, key.words[0], key.words[1]);
    Value schedule[] = {key.words[0], key.words[1], ir_with(builder, OP_XOR, parity, 0x1bd11bda)};
    Value a = counter.words[0];
    Value b = counter.words[1];
    for (int round = 0;; round++) {
        if (round % 4 == 0) {
            int injection = round / 4;
            a = ir_binary(builder, OP_ADD, a, schedule[injection % 3]);
            b = ir_binary(builder, OP_ADD, b,
                          ir_with(builder, OP_ADD, schedule[(injection + 1) % 3], injection));
        }
        if (round == ROUNDS)
            return (Pair){{a, b}};
        a = ir_binary(builder, OP_ADD, a, b);
        Value high = ir_with(builder, OP_SHL, b, rotations[round % 8]);
        Value low = ir_with(builder, OP_SHR, b, 32 - rotations[round % 8]);
        b = ir_binary(builder, OP_XOR, ir_binary(builder, OP_OR, high, low), a);
    }
}

// The launch's key, with the iteration's counters mixed in, two words at a time.
static Pair iteration_key(Builder *builder) {
    Function *function = builder->function;
    Pair key;
    for (uint32_t i = 0; i < 2; i++)
        key.words[i] = ir_hidden_scalar(builder, SCALAR_RANDOM, i, AJ_U32);
    Value words[2 * AJ_MAX_RANK + 1];
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < function->body.arguments.count; axis++) {
        Value counter = function->body.arguments.items[axis];
        for (uint32_t i = 0; i < word_count(ir_type(function, counter)); i++)
            words[count++] = word_of_value(builder, counter, i);
    }
    words[count] = ir_constant(builder, AJ_U32, 0);
    for (uint32_t i = 0; i < count; i += 2)
        key = threefry(builder, key, (Pair){{words[i], words[i + 1]}});
    return key;
}

static Value draw(Rewriter *rewriter, Value old) {
    Drawer *drawer = (Drawer *)rewriter;
    Builder *builder = &rewriter->builder;
    if (ir_op(rewriter->from, old) != OP_RANDOM)
        return rewrite_copy(rewriter, old);
    Value count = ir_get(builder, drawer->draws);
    ir_set(builder, drawer->draws, ir_with(builder, OP_ADD, count, 1));
    Pair bits = threefry(builder, drawer->key, (Pair){{count, ir_constant(builder, AJ_U32, 0)}});
    return value_of_words(builder, ir_type(rewriter->from, old), bits.words);
}

Function *lower_random(const Function *task) {
    Drawer drawer = {.rewriter.rule = draw};
    rewriter_start(&drawer.rewriter, task);
    drawer.key = iteration_key(&drawer.rewriter.builder);
    drawer.draws = ir_local(&drawer.rewriter.builder, AJ_U32, 1);
    return rewriter_finish(&drawer.rewriter);
}
