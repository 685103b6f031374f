# Found with --device interp.
# The slope of atan2 is greatest where its operands are equal, which lies within tanh's interval.
# block m2 bf16 202 moderate 8288 derivative
# block m4 bf16 80 moderate 5317
# view x3 m2 offset 0 shape 10,5 strides 1,48
# view x5 m4 offset 0 shape 10,8 strides 8,1
import adjoin as aj


@aj.kernel
def case(x3: aj.types.ndarray(aj.bf16, 2), x5: aj.types.ndarray(aj.bf16, 2)):
    for i1 in aj.tiles((aj.i32(1)), (64)):
        aj.tile.store(
            x3,
            (aj.i32(0), aj.i32(0)),
            aj.atan2(
                aj.tile.load(x3, (aj.i32(0), aj.i32(0)), (32, 64)),
                aj.tanh(aj.tile.load(x5, (aj.i32(0), aj.i32(0)), (32, 64))),
            ),
        )
