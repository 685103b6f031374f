// For a driver that lets each iteration of a task make only so many trips in all, and from then
// on ends every loop at once, in silence. One more loop at the task's end shows whether it has.

#include "ir/rewrite.h"
#include "opt/lower.h"

Function *probe_loops(const Task *task) {
    Function *function = function_copy(task->body->arena, task->body);
    Kernel *kernel = function->kernel;
    Builder builder = builder_for(function);
    // The trips come from an input, so that no compiler can unroll the loop.
    Value input = ir_hidden_scalar(&builder, SCALAR_RETRY, 0, AJ_U32);
    Value trips = ir_with(&builder, OP_ADD, input, 2);
    Value go = ir_boolean(&builder, true);
    Value none = ir_constant(&builder, AJ_U32, 0);
    ir_begin_loop(&builder, trips, go, VALUES(none));
    Value next = ir_with(&builder, OP_ADD, builder.region->arguments.items[1], 1);
    Value made = ir_end(&builder, VALUES(go, next)).items[0];
    uint32_t message = kernel_add_notice(
        kernel, MESSAGE_FAULT, task->location,
        "the driver cut this code's loops short, so its results are wrong; use a newer driver, "
        "or another device");
    ir_message(&builder, message, ir_binary(&builder, OP_NE, made, trips), NO_VALUES);
    return function;
}
