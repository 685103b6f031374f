// workloads/wave.py, with one pass over memory for each step.
//
// A thread takes four columns of a few rows, with 16-byte loads, and keeps the rows above and below
// in registers. The first steps read the input where it is, and the last also sums the loss.

#include "host.cuh"

namespace {

constexpr int ROWS = 4; // the side is a multiple of this, and of four

__device__ float advanced(float before, float u, float around, float speed) {
    return 2 * u - before + speed * speed * (around - 4 * u);
}

// `before` may be `after`. The border is stored too, as the zeros that it holds.
template <bool IS_LAST>
__global__ void __launch_bounds__(BLOCK)
    step(int n, const float4 *before, const float4 *__restrict__ u,
         const float4 *__restrict__ speed, float4 *after, const float4 *__restrict__ target,
         float *loss) {
    int width = n / 4, thread = blockIdx.x * BLOCK + threadIdx.x;
    int column = thread % width, top = thread / width * ROWS;
    float error = 0;
    if (top < n) {
        bool is_left = column == 0, is_right = column == width - 1;
        float4 rows[ROWS + 2], old[ROWS];
#pragma unroll
        for (int k = 0; k < ROWS + 2; k++) {
            int row = top + k - 1;
            rows[k] = row >= 0 && row < n ? u[row * width + column] : float4{};
        }
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            old[k] = before[(top + k) * width + column];
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            int row = top + k, at = row * width + column;
            float4 up = rows[k], here = rows[k + 1], down = rows[k + 2], c = speed[at], next{};
            float left = is_left ? 0 : u[at - 1].w, right = is_right ? 0 : u[at + 1].x;
            if (row > 0 && row < n - 1) {
                next.x =
                    is_left ? 0 : advanced(old[k].x, here.x, up.x + down.x + left + here.y, c.x);
                next.y = advanced(old[k].y, here.y, up.y + down.y + here.x + here.z, c.y);
                next.z = advanced(old[k].z, here.z, up.z + down.z + here.y + here.w, c.z);
                next.w =
                    is_right ? 0 : advanced(old[k].w, here.w, up.w + down.w + here.z + right, c.w);
            }
            after[at] = next;
            if (IS_LAST) {
                float4 t = target[at], d{next.x - t.x, next.y - t.y, next.z - t.z, next.w - t.w};
                error += d.x * d.x + d.y * d.y + d.z * d.z + d.w * d.w;
            }
        }
    }
    if (IS_LAST)
        add_over_block(loss, error);
}

} // namespace

EXPORT const char *record_wave(const int *integers, const float *, const void *const *inputs) {
    int n = integers[0], steps = integers[1];
    size_t count = (size_t)n * n / 4;
    float4 *height = allocate<float4>(count, inputs[0]),
           *speed = allocate<float4>(count, inputs[1]);
    float4 *target = allocate<float4>(count, inputs[2]);
    float4 *grids[] = {allocate<float4>(count), allocate<float4>(count)};
    float *loss = allocate<float>(1);
    output = grids[steps % 2];
    return record([=] {
        auto frame = [&](int t) { return t > 0 ? grids[t % 2] : height; };
        clear(loss, sizeof *loss);
        for (int t = 1; t <= steps; t++)
            launch(t == steps ? step<true> : step<false>, blocks_for(count / ROWS), n, frame(t - 2),
                   frame(t - 1), speed, frame(t), target, loss);
    });
}
