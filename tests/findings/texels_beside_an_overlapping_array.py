# Found with --device vulkan.
# A texel buffer is no second view of the memory that it shares with another array.
# block m9 u16 68 wild 4426
# block m11 i32 3 small 776
# view x10 m9 offset 0 shape 3,4 strides 4,1
# view x12 m11 offset 0 shape 3 strides 1
# view x15 m9 offset 0 shape 17 strides 2
import adjoin as aj


@aj.kernel
def case(
    x10: aj.types.formatted("rgba16_unorm", aj.i8, 1),
    x12: aj.types.ndarray(aj.i32, 1),
    x15: aj.types.formatted("r16_unorm", aj.i32, 1),
):
    for i in range(3):
        x12[i] = x10[i][1] + x15[i]
