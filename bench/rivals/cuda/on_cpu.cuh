// The CPU's stand-ins for what host.cuh and the kernels use of CUDA.

#pragma once

#define __global__
#define __device__
#define __launch_bounds__(...)

struct alignas(16) float4 {
    float x, y, z, w;
};
struct dim3 {
    unsigned x, y;
    dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};

inline dim3 blockIdx, threadIdx;
inline std::function<void()> graph;

inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline void atomicAdd(float *cell, float term) { *cell += term; }
inline void add_over_block(float *total, float term) { *total += term; }
inline void clear(void *memory, size_t bytes) { memset(memory, 0, bytes); }

template <class T> T *allocate(size_t count, const void *contents = nullptr) {
    T *memory = new T[count]();
    if (contents)
        memcpy(memory, contents, count * sizeof(T));
    return memory;
}

template <class Kernel, class... Arguments>
void launch(Kernel kernel, dim3 blocks, Arguments... arguments) {
    for (blockIdx.y = 0; blockIdx.y < blocks.y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < blocks.x; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++)
                kernel(arguments...);
}

inline const char *record(const std::function<void()> &launches) {
    graph = launches;
    return nullptr;
}

#define EXPORT extern "C" __attribute__((used))
EXPORT inline const char *replay() {
    graph();
    return nullptr;
}
EXPORT inline const char *finish() { return nullptr; }
EXPORT inline const char *read_output(void *to, size_t bytes) {
    memcpy(to, output, bytes);
    return nullptr;
}
