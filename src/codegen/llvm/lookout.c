// Makes long loops call the Lookout, at no cost to their iterations.
//
// A loop runs in stretches, so the one comparison that ends a stretch stands in for that with its
// trips. A stretch is paid for out of the Lookout's credit, and the loop calls when that runs out,
// as it must after a whole stretch. So many short loops inside another are covered too. A loop that
// is known to be short pays nothing, and counts as part of the body around it.

#include <stddef.h>
#include <string.h>

#include "base/watch.h"
#include "codegen/llvm/lanes.h"

// A block has thousands of vectors, and there is no look until it ends.
enum { MOST_UNWATCHED_WORK = 1 << 15 };

// Zero if the loop is watched, and so pays for itself.
static uint64_t unwatched_work(const Function *function, Value loop, uint64_t iteration_work) {
    const Instruction *trips = ir_at(function, ir_operand(function, loop, LOOP_TRIPS));
    bool is_short = trips->op == OP_CONSTANT && trips->bits <= MOST_UNWATCHED_WORK / iteration_work;
    return is_short ? MAX(trips->bits, 1) * iteration_work : 0;
}

uint64_t region_work(const Function *function, const Region *region) {
    uint64_t work = 1 + region->body.count;
    for (uint32_t i = 0; i < region->body.count; i++) {
        Value value = region->body.items[i];
        const Instruction *instruction = ir_at(function, value);
        if (instruction->op == OP_LOCAL)
            work += instruction->index;
        for (uint32_t k = 0; k < op_region_count(instruction->op); k++) {
            uint64_t inner = region_work(function, &instruction->control->regions[k]);
            work += instruction->op == OP_LOOP ? unwatched_work(function, value, inner) : inner;
        }
    }
    return work;
}

uint64_t watched_work(const Simd *simd, Value loop) {
    const Function *function = simd->function;
    uint64_t work = region_work(function, &ir_at(function, loop)->control->regions[0]);
    bool is_routine = !simd->name;
    return is_routine || unwatched_work(function, loop, work) ? 0 : work;
}

Term length_of_stretch(Simd *simd, Term counter, Term trips, uint64_t work) {
    Writer *writer = &simd->writer;
    Term length = constant_like(writer, counter, WORK_BETWEEN_LOOKS / work + 1);
    return trips.name ? apply(writer, OP_MIN, apply(writer, OP_SUB, trips, counter), length)
                      : length;
}

Term price_of(Simd *simd, Term iterations, uint64_t work) {
    return apply_number(&simd->writer, OP_MUL, convert(&simd->writer, AJ_I64, iterations), work);
}

enum { SLOT_SIZE = 64, SAVED_SIZE = 49 * SLOT_SIZE };

// Saves each register that a C function may change, or restores it.
static void move_registers(Text *text, const InstructionSet *set, bool saves) {
    const struct {
        const char *move, *prefix, *names;
    } kinds[] = {
        {"movq", "r", "ax,cx,dx,si,di,8,9,10,11"},
        {set->lanes == 4 ? "movups" : "vmovups",
         set->lanes == 16  ? "zmm"
         : set->lanes == 8 ? "ymm"
                           : "xmm",
         "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"},
        {"vmovups", "zmm", "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"},
        {"kmovq", "k", "0,1,2,3,4,5,6,7"},
    };
    int offset = -SAVED_SIZE;
    for (size_t i = 0; i < (set->has_mask_registers ? 4 : 2); i++) {
        for (const char *name = kinds[i].names; *name; offset += SLOT_SIZE) {
            int length = (int)strcspn(name, ",");
            const char *held = arena_format(text->arena, "%%%s%.*s", kinds[i].prefix, length, name);
            const char *slot = arena_format(text->arena, "%d(%%rbp)", offset);
            text_format(text, "%s %s, %s; ", kinds[i].move, saves ? held : slot,
                        saves ? slot : held);
            name += length + (name[length] == ',');
        }
    }
}

// An ordinary call would cost the loops around it their registers, however rare it was. On x86-64
// the call goes through this routine, which changes none. It takes the Lookout on the stack.
static void write_x86_routine(Text *text, const InstructionSet *set) {
    text_format(text, "module asm \"look: push %%rbp; mov %%rsp, %%rbp; sub $%d, %%rsp; ",
                SAVED_SIZE);
    move_registers(text, set, true);
    text_format(text, "%sand $-16, %%rsp; mov 16(%%rbp), %%rdi; call *%zu(%%rdi); ",
                set->lanes > 4 ? "vzeroupper; " : "", offsetof(Lookout, look));
    move_registers(text, set, false);
    text_add(text, "leave; ret\"\n");
}

static void write_look(Simd *simd) {
    Writer *writer = &simd->writer;
    if (!simd->set->is_x86) {
        Term look =
            load_from(writer, POINTER, 1, byte_address(writer, SCRATCH, offsetof(Lookout, look)));
        emit(writer, "call void $n($v) cold", look, SCRATCH);
        return;
    }
    if (claim_function(writer->module, "look"))
        write_x86_routine(&writer->module->text, simd->set);
    // The 128 bytes below the stack pointer may be in use.
    emit(writer, "call void asm sideeffect \"$s\", \"r,~{flags},~{memory}\"($v) cold",
         "lea -128(%rsp), %rsp; push $0; call look; lea 136(%rsp), %rsp", SCRATCH);
}

Label begin_overdraft(Simd *simd, Term price) {
    Writer *writer = &simd->writer;
    Term address = byte_address(writer, SCRATCH, offsetof(Lookout, credit));
    Term credit = apply(writer, OP_SUB, load_from(writer, AJ_I64, 1, address), price);
    store_to(writer, address, credit);
    Label end = begin_if(writer, apply_number(writer, OP_LT, credit, 0));
    write_look(simd);
    return end;
}
