// What the hand-written workloads share. A process runs one of them, as one CUDA graph:
//
//     record_NAME(integers, floats, inputs), then any number of replay(), finish() and
//     read_output()
//
// Each returns NULL, or the message of the first failure. Built as plain C++, the kernels run
// a thread at a time on the CPU, which checks their logic.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>

constexpr int BLOCK = 128;
inline const char *failure;
inline const void *output;

inline unsigned blocks_for(size_t threads) { return (threads + BLOCK - 1) / BLOCK; }

#ifdef __CUDACC__

inline cudaStream_t stream;
inline cudaGraphExec_t graph;

inline const char *check(cudaError_t status) {
    if (status != cudaSuccess && !failure)
        failure = cudaGetErrorString(status);
    return failure;
}

template <class T> T *allocate(size_t count, const void *contents = nullptr) {
    T *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    check(contents ? cudaMemcpy(memory, contents, count * sizeof(T), cudaMemcpyHostToDevice)
                   : cudaMemset(memory, 0, count * sizeof(T)));
    return memory;
}

inline void clear(void *memory, size_t bytes) { check(cudaMemsetAsync(memory, 0, bytes, stream)); }

template <class Kernel, class... Arguments>
void launch(Kernel kernel, dim3 blocks, Arguments... arguments) {
    kernel<<<blocks, BLOCK, 0, stream>>>(arguments...);
    check(cudaGetLastError());
}

inline const char *record(const std::function<void()> &launches) {
    cudaGraph_t captured = nullptr;
    check(cudaDeviceSynchronize());
    check(cudaStreamCreate(&stream));
    if (check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)))
        return failure;
    launches();
    check(cudaStreamEndCapture(stream, &captured));
    return check(cudaGraphInstantiate(&graph, captured));
}

// All the threads of a block must call it.
__device__ inline void add_over_block(float *total, float term) {
    __shared__ float sums[BLOCK / 32];
    for (int distance = 16; distance; distance /= 2)
        term += __shfl_down_sync(~0u, term, distance);
    if (threadIdx.x % 32 == 0)
        sums[threadIdx.x / 32] = term;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < BLOCK / 32; warp++)
            term += sums[warp];
        atomicAdd(total, term);
    }
}

#define EXPORT extern "C" __attribute__((used))
EXPORT inline const char *replay() { return check(cudaGraphLaunch(graph, stream)); }
EXPORT inline const char *finish() { return check(cudaStreamSynchronize(stream)); }
EXPORT inline const char *read_output(void *to, size_t bytes) {
    return check(cudaMemcpy(to, output, bytes, cudaMemcpyDeviceToHost));
}

#else
#include "on_cpu.cuh"
#endif
