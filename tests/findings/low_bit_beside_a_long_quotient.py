# Found with --device vulkan.
# NVIDIA's compiler gave the narrowed bit another value.
# block m7 i32 6 small 2982
# block m14 u64 6 zeros 701
# number n1 7
# number n4 1
# view x8 m7 offset 0 shape 2,1,3 strides 3,3,1
# number n11 18446744073709551552
# view x15 m14 offset 3 shape 2 strides 2
import adjoin as aj


@aj.kernel
def case(
    n1: aj.i32,
    n4: aj.i32,
    x8: aj.types.ndarray(aj.types.vector(3, aj.i32), 2),
    n11: aj.u64,
    x15: aj.types.ndarray(aj.u64, 1),
):
    for i0, i2, i3 in aj.ndrange((2, n1), (-1, 3), (0, n4)):
        for i12 in range(
            aj.cast(aj.raw_div(aj.cast(x8[aj.i32(1), aj.i32(0)][0], aj.u64), n11), aj.i32)
        ):
            aj.atomic_add(
                x15[(aj.cast((i0 - 2), aj.u64) >> (aj.cast((i0 - 2), aj.u64) & 7)) % 2], aj.u64(1)
            )
