# Found with --device cpu.
# Each copy of a replicated body keeps a sum, and the reference took their order to be fixed.
# block m8 f32 1 counting 6523
# block m10 i32 1 zeros 8986
# number n1 1
# view x9 m8 offset 0 shape 1,1 strides 1,1
# view x11 m10 offset 0 shape 1,1 strides 1,1
import adjoin as aj


@aj.kernel
def case(n1: aj.i32, x9: aj.types.ndarray(aj.f32, 2), x11: aj.types.ndarray(aj.i32, 2)):
    for i0, i2 in aj.tiles((1, n1), (17, 8)):
        for i7 in aj.pipeline(0, 17, 8, stage=3):
            aj.atomic_add(x9[aj.tile.load(x11, (0, i7), (17, 8)).min(), 0], aj.acos(aj.f32(0)))
