# Found with --device vulkan.
# NVIDIA's compiler took the bit for one.
# block m5 i64 2 counting 2973
# block m23 f32 108 zeros 120
# number n1 5
# view x6 m5 offset 0 shape 1,1,1,2 strides 2,2,2,1
# view x24 m23 offset 0 shape 3,9,4 strides 36,4,1
import adjoin as aj


@aj.kernel
def case(
    n1: aj.i32,
    x6: aj.types.ndarray(aj.types.vector(2, aj.i64), 3),
    x24: aj.types.ndarray(aj.types.vector(4, aj.f32), 2),
):
    for i0, i2 in aj.ndrange((2, n1), (0, 9)):
        v11 = aj.Vector(
            [aj.cast(x6[aj.i32(0), aj.i32(0), aj.i32(0)][aj.i32(0)], aj.u64), aj.u64(0), aj.u64(0)]
        )
        v22 = aj.Vector([aj.f32(0), aj.f32(1)])
        x24[(i0 - 2), i2] = aj.Vector(
            [aj.f32(0), aj.f32(0), aj.f32(0), v22[aj.raw_div(aj.u64(0), v11[aj.i32(0)]) % 2]]
        )
