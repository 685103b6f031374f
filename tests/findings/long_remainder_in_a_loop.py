# Found with --device vulkan.
# NVIDIA's compiler left out the upper half of the loop's trips.
# block m4 i8 1 zeros 7601
# number n2 18446744073709551614
# view x5 m4 offset 0 shape 1,1 strides 1,1
import adjoin as aj


@aj.kernel
def case(n2: aj.u64, x5: aj.types.ndarray(aj.i8, 2)):
    if aj.u1(1):
        for i3 in range(n2, aj.u64(18446744073709551611), aj.i64(-1)):
            v9 = aj.cast(i3 % x5.shape[0], aj.i8)
            x5[0, aj.i32(0)] = v9
