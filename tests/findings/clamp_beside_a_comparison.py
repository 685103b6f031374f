# Found with --device cuda.
# NVIDIA's assembler fused each clamp with the comparisons that choose a component.
# block m i32 16 counting 0
# view x m offset 0 shape 8 strides 1
# view y m offset 8 shape 8 strides 1
import adjoin as aj


@aj.kernel
def case(x: aj.types.ndarray(aj.i32, 1), y: aj.types.ndarray(aj.i32, 1)):
    for i in x:
        v = aj.Vector([10, 20, 30, 40])
        x[i] += v[aj.max(0, aj.min(i - 2, 3))]
        y[i] += v[aj.min(aj.max(i - 3, 0), 3)]
