# Found with --device vulkan.
# The reference did not allow for flushing a product with a random number.
# block m7 f64 3 wild 6296
# view x8 m7 offset 0 shape 1,3 strides 3,1
import adjoin as aj


@aj.kernel
def case(x8: aj.types.ndarray(aj.f64, 2)):
    for i0, i1 in aj.tiles((1, 33), (1, 16)):
        x8[aj.i32(0), i1 // 16] = x8[aj.i32(0), i1 // 16] * aj.random(aj.f64)
