// Differentiates x -> x * x, applied in place, in each way that the C API has.
// The manual quotes these functions.

#include <stdio.h>
#include <stdlib.h>

#include "adjoin.h"

static const char source[] = "import adjoin as aj\n"
                             "@aj.kernel\n"
                             "def square(x: aj.types.ndarray(aj.f32, 0)):\n"
                             "    x[None] = x[None] * x[None]\n"
                             "@aj.kernel\n"
                             "def clip(x: aj.types.ndarray(aj.f32, 0)):\n"
                             "    x.grad[None] = min(x.grad[None], 0.5)\n";

static aj_context *context;
static aj_kernel *square, *clip;

static void check(aj_status status) {
    if (status != AJ_OK) {
        (void)fprintf(stderr, "%s\n", aj_error(context));
        exit(1);
    }
}

static double value_of(aj_array *array) {
    float value;
    check(aj_array_read(array, &value, sizeof value));
    return value;
}

static void use_tape(aj_array *x, aj_argument argument) {
    check(aj_tape_begin(context));
    for (int step = 0; step < 3; step++)
        check(aj_launch(square, &argument, 1));
    check(aj_array_fill(aj_array_grad(x), 1));
    check(aj_tape_backward(context));
    printf("tape: x^8 is %g, with slope %g\n", value_of(x), value_of(aj_array_grad(x)));
}

static aj_status backward(aj_context *unused, void *argument) {
    (void)unused;
    return aj_launch(clip, argument, 1);
}

static void use_custom_gradient(aj_array *x, aj_argument argument) {
    check(aj_tape_begin(context));
    check(aj_custom_begin(context, backward, &argument));
    check(aj_launch(square, &argument, 1));
    check(aj_custom_end(context));
    check(aj_array_fill(aj_array_grad(x), 1));
    check(aj_tape_backward(context));
    printf("custom gradient: the seed is clipped to %g\n", value_of(aj_array_grad(x)));
}

static void use_recording(aj_array *x, aj_argument argument) {
    aj_recording *recording;
    check(aj_recording_begin(context, &x, 1, &x, 1)); // x is the input and the output
    check(aj_launch(square, &argument, 1));
    check(aj_recording_end(context, &recording)); // NULL if all of it is constant
    for (int pass = 1; pass <= 2; pass++) {
        check(aj_array_fill(aj_array_grad(x), pass));
        check(aj_recording_backward(recording, pass));
        printf("recording: the seed %d gives %g\n", pass, value_of(aj_array_grad(x)));
    }
    aj_recording_destroy(recording);
}

static void use_graph(aj_array *x, aj_argument argument) {
    aj_graph *graph;
    check(aj_graph_begin(context));
    check(aj_launch(square, &argument, 1)); // runs, and is recorded
    check(aj_graph_end(context, &graph));
    check(aj_graph_launch(graph));
    aj_graph_destroy(graph);
    printf("graph: x^4 is %g\n", value_of(x));
}

static void use_forward_mode(aj_array *x, aj_argument argument) {
    check(aj_array_require_dual(x));           // and every float array that the kernels write
    check(aj_array_fill(aj_array_dual(x), 1)); // the direction, v
    check(aj_set_forward_mode(context, true));

    check(aj_tape_begin(context));
    check(aj_launch(square, &argument, 1));
    check(aj_array_fill(aj_array_grad(x), 1));
    check(aj_tape_backward(context));
    aj_array *jv = aj_array_dual(x), *hv = aj_array_dual(aj_array_grad(x));
    printf("forward mode: J v is %g, and H v is %g\n", value_of(jv), value_of(hv));
}

int main(int count, char **words) {
    void (*const uses[])(aj_array *, aj_argument) = {use_tape, use_custom_gradient, use_recording,
                                                     use_graph, use_forward_mode};
    aj_module *module;
    context = aj_context_create();
    check(aj_open_device(context, count > 1 ? words[1] : "cpu"));
    check(aj_module_parse(context, "tour.py", source, sizeof source - 1, &module));
    check(aj_module_kernel(module, "square", &square));
    check(aj_module_kernel(module, "clip", &clip));

    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        aj_array *x;
        check(aj_array_create(context, AJ_F32, 0, NULL, &x));
        check(aj_array_fill(x, 3));
        check(aj_array_require_grad(x));
        uses[i](x, aj_array_argument("x", x));
    }
    aj_context_destroy(context);
}
