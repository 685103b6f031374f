# Found with --device cuda.
# NVIDIA's assembler took the size of the lowest i32 to be positive.
# block m2 i32 902 wild 5056
# number n0 902
# view x3 m2 offset 0 shape 1,902 strides 902,1
# number n4 0
import adjoin as aj


@aj.kernel
def case(n0: aj.i32, x3: aj.types.ndarray(aj.i32, 2, boundary="clamp"), n4: aj.i32):
    for i1 in range(n0):
        x3[aj.i32(0), i1] = x3[aj.i32(0), i1] * x3[aj.i32(0), i1] + aj.raw_mod(
            abs(x3[n4 + 3, i1]), i1
        )
