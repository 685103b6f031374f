# Found with --device vulkan.
# Debian's lavapipe passed LLVM a compare-and-swap of f64, and LLVM aborted.
# block m5 i8 1 zeros 3199
# block m9 f64 3 zeros 8533
# number n3 0
# view x6 m5 offset 0 shape 1,1,1 strides 1,1,1
# view x10 m9 offset 0 shape 1,1,3 strides 3,3,1
import adjoin as aj


@aj.kernel
def case(n3: aj.i32, x6: aj.types.ndarray(aj.i8, 3), x10: aj.types.ndarray(aj.f64, 3)):
    for i0, i1 in aj.tiles((1, 33), (8, 32)):
        t2 = aj.tile.full((8, 8), aj.i32(0))
        for i4 in aj.pipeline(128, n3, 32, stage=4):
            t2 += aj.cast(aj.tile.load(x6, (aj.i32(0), aj.i32(0), aj.i32(0)), (8, 8)), aj.i32)
        aj.atomic_cas(x10[0, 0, 2 * (i1 // 32)], aj.cast(i0, aj.f64), aj.cast(i1, aj.f64))
