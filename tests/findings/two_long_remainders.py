# Found with --device vulkan.
# NVIDIA's compiler gave both remainders the same value.
# block m0 u64 9 moderate 674
# view x1 m0 offset 7 shape 2 strides 1
# view x6 m0 offset 0 shape 1 strides 1
import adjoin as aj


@aj.kernel
def case(x1: aj.types.ndarray(aj.u64, 1), x6: aj.types.ndarray(aj.u64, 1)):
    v11 = aj.Vector([x1[x1[0] % 5], aj.u64(0), aj.u64(0), x1[x1[1] % 5]])
    x6[0] = x6[0] + (v11.max() - v11[0])
