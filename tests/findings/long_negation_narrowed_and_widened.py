# Found with --device vulkan.
# NVIDIA's compiler moved the negation past the widening.
# block m5 u64 62 counting 2037
# block m7 i16 31 wild 1103
# number n0 62
# number n1 0
# view x6 m5 offset 0 shape 31,2 strides 2,1
# view x8 m7 offset 0 shape 31 strides 1
import adjoin as aj


@aj.kernel
def case(
    n0: aj.i32,
    n1: aj.i32,
    x6: aj.types.ndarray(aj.types.vector(2, aj.u64), 1),
    x8: aj.types.ndarray(aj.i16, 1),
):
    for i2 in range(n0, n1, -2):
        v9 = aj.cast(aj.cast(-aj.cast(x8[(62 - i2) // 2], aj.u64), aj.i16), aj.u64)
        x6[30 - ((62 - i2) // 2)][aj.i32(0)] = x6[30 - ((62 - i2) // 2)][aj.i32(0)] * v9
