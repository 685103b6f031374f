# Found with --device interp.
# Only the gradient that recomputes gathers this stencil, so the two round differently.
# block m5 f16 318 small 5632 derivative
# block m17 f16 24 zeros 5733 derivative
# view x6 m5 offset 0 shape 1,1,3 strides 3,3,1
# view x18 m17 offset 0 shape 4,6 strides 6,1
import adjoin as aj


@aj.kernel
def case(x6: aj.types.ndarray(aj.f16, 3), x18: aj.types.ndarray(aj.f16, 2)):
    for i11, i12 in aj.ndrange((2, 6), (0, 3)):
        aj.atomic_add(
            x6[0, aj.i32(0), i12],
            (
                (x18[(i11 - 2), i12 + 1] - x18[(i11 - 2), i12 + 3])
                if aj.cast((i11 - 2), aj.u1)
                else aj.f16(0)
            )
            / aj.cast((i11 - 2), aj.f16),
        )
