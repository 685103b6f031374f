# Found with --device interp.
# The reference took a variable to have the shape of its present value.
# block m7 f32 22 zeros 345 derivative
# block m14 f32 6 counting 1296
# block m16 f64 7680 wild 3244 derivative
# number n1 36
# number n4 0
# view x8 m7 offset 0 shape 1,22 strides 22,1
# view x15 m14 offset 0 shape 1,1,6 strides 6,6,1
# view x17 m16 offset 0 shape 1,32,46 strides 1472,46,1
import adjoin as aj


@aj.kernel
def case(
    n1: aj.i32, n4: aj.u1, x8: aj.template(), x15: aj.template(), x17: aj.types.ndarray(aj.f64, 3)
):
    for i0, i2 in aj.tiles((1, n1), (16)):
        t3 = aj.tile.full((16, 16), aj.f32(0))
        for i6 in aj.pipeline(0, aj.cast(n4, aj.i32), 16, stage=3):
            t3 += aj.tile.load(x8, (aj.i32(0), aj.i32(0)), (16, 16))
        t3 = t3 * t3 + (
            aj.tile.full((16, 16), aj.f32(0))
            + (
                aj.tile.load(x8, (aj.i32(0), i2), (1, 16))
                * aj.tile.full((16, 1), aj.f32(0.93784386))
                - t3
            )
            * aj.tile.load(x15, (aj.i32(0), aj.i32(0), aj.i32(0)), (1, 16))
        )
        aj.tile.atomic_add(x17, (0, i2, i2), aj.cast(t3, aj.f64))
