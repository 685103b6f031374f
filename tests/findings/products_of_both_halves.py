# Found with --device vulkan.
# The module had one type for the matrices of f16 and of bf16.
# block m2 f32 1 zeros 1269 derivative
# block m31 bf16 1 zeros 7627
# view x8 m2 offset 0 shape 1,1 strides 1,1
# view x32 m31 offset 0 shape 1,1 strides 1,1
import adjoin as aj


@aj.kernel
def case(x8: aj.types.ndarray(aj.f32, 2), x32: aj.types.ndarray(aj.bf16, 2)):
    for i17 in aj.tiles((aj.i32(1)), (32)):
        if aj.cast(
            aj.tile.full((64, 32), aj.f16(0)) @ aj.tile.full((32, 32), aj.f16(0)), aj.u1
        ).max():
            aj.tile.atomic_add(x8, (aj.i32(0), aj.i32(0)), aj.tile.full((64, 32), aj.f32(0)))
        t29 = aj.cast(
            aj.tile.full((32, 32), aj.bf16(1)) @ aj.tile.full((32, 32), aj.bf16(1)), aj.bf16
        )
        aj.tile.store(x32, (aj.i32(0), aj.i32(0)), t29)
