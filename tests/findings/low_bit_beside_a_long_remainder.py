# Found with --device vulkan.
# NVIDIA's compiler gave the narrowed bit another value.
# block m1 u64 3 zeros 7705
# block m3 i16 2 counting 4006
# block m8 u64 2 zeros 6187
# block m14 i16 2 zeros 4502
# view x2 m1 offset 0 shape 1,3 strides 3,1
# view x4 m3 offset 0 shape 1,1,2 strides 2,2,1
# view x9 m8 offset 0 shape 1,2 strides 2,1
# view x15 m14 offset 0 shape 1,2 strides 2,1
import adjoin as aj


@aj.kernel
def case(
    x2: aj.types.ndarray(aj.types.vector(3, aj.u64), 1),
    x4: aj.types.ndarray(aj.types.vector(2, aj.i16), 2),
    x9: aj.types.ndarray(aj.types.vector(2, aj.u64), 1, boundary="clamp"),
    x15: aj.types.ndarray(aj.types.vector(2, aj.i16), 1),
):
    for i0 in range(1):
        x2[aj.i32(0)] = aj.Vector([aj.u64(0), aj.u64(0) % aj.cast(i0, aj.u64), aj.u64(0)])
        v12 = x4[aj.i32(0), aj.i32(0)]
        v12[0] *= aj.cast(x9[aj.i32(0)][aj.i32(0)] % 2, aj.i16)
        x15[aj.i32(0)] = aj.Vector([aj.i16(0), v12[aj.i32(0)]]) - x15[aj.i32(0)]
