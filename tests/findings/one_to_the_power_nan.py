# Found with --device interp.
# The base is about one, and only at one is its power not NaN.
# block m f32 40 wild 3
# view x m offset 0 shape 40 strides 1
import adjoin as aj


@aj.kernel
def case(x: aj.types.ndarray(aj.f32, 1)):
    for i in x:
        x[i] = aj.cos(x[i] * 1e-30) ** aj.sqrt(-1 - abs(x[i]))
