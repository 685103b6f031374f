# Found with --device cpu.
# LLVM 15 and 17 gave every lane the remainder by one, since one lane had a divisor of zero.
# block m4 u1 5 zeros 2984
# block m6 i64 5 counting 7778
# view x5 m4 offset 0 shape 1,1,5 strides 5,5,1
# view x7 m6 offset 0 shape 1,5 strides 5,1
import adjoin as aj


@aj.kernel
def case(x5: aj.types.ndarray(aj.u1, 3), x7: aj.types.ndarray(aj.i64, 2)):
    for i0, i2, i3 in aj.tiles((1, aj.i32(1), 1), (8, 32)):
        aj.tile.store(
            x5,
            (aj.i32(0), aj.i32(0), aj.i32(0)),
            aj.tile.full((8, 32), aj.i64(0))
            < (
                aj.tile.load(x7, (aj.i32(0), aj.i32(0)), (1, 32))
                % aj.tile.arange(-1, 31, aj.i64)[None, :]
            ),
        )
