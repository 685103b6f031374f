# Found with --device vulkan.
# A GPU may take the subnormal for zero, and then the slope of its size is zero.
# block m bf16 2 wild 6366 derivative
# block n bf16 2 counting 3874 derivative
# view x m offset 0 shape 2 strides 1
# view y n offset 0 shape 2 strides 1
import adjoin as aj


@aj.kernel
def case(x: aj.types.ndarray(aj.bf16, 1), y: aj.types.ndarray(aj.bf16, 1)):
    for i in x:
        y[i] *= abs(x[i])
