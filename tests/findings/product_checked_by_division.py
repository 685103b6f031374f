# Found with --device vulkan.
# NVIDIA's compiler failed on the check that a product has not overflowed.
# debug
# block m8 i32 19 moderate 9534
# block m10 i32 19 moderate 5794
# block m13 bf16 26 moderate 8631 derivative
# view x9 m8 offset 0 shape 1 strides 1
# view x11 m10 offset 0 shape 1 strides 1
# view x14 m13 offset 0 shape 22 strides 1
# number n17 117
import adjoin as aj


@aj.kernel
def case(
    x9: aj.types.ndarray(aj.i32, 1),
    x11: aj.types.ndarray(aj.i32, 1),
    x14: aj.template(),
    n17: aj.i32,
):
    for i12 in x9:
        x11[i12] = x11[i12] * x11[i12] + (aj.i32(-3) * n17)
        v18 = aj.tanh(aj.cast(i12, aj.bf16))
        x14[i12] = x14[i12] + v18
