# Found with --device vulkan.
# A GPU may take the two for equal, and give the subnormal.
# block m2 bf16 120 wild 7553 derivative
# block m5 bf16 4 wild 9930
# view x3 m2 offset 0 shape 5,8,3 strides 24,3,1
# view x6 m5 offset 0 shape 1,4 strides 4,1
import adjoin as aj


@aj.kernel
def case(x3: aj.types.ndarray(aj.bf16, 3), x6: aj.template()):
    for i0, i1 in aj.ndrange((-3, 2), (0, 8)):
        for i9 in range(4 - (i0 - -3)):
            x3[(i0 - -3) + 1, i1, aj.i32(1)] = x3[(i0 - -3) + 1, i1, aj.i32(1)] * aj.min(
                aj.bf16(0), x6[aj.i32(0), i9]
            )
