// workloads/mpm3d.py, in two kernels for each step.
//
// One kernel gathers from the last grid and scatters to the next, so that a particle's velocity and
// its gradient never leave registers. The other turns momenta into velocities, and clears the sums.
// Each component of the particles' state is an array. A node is one float4, which sm_90 adds with
// one atomic. The particles stay in their random order, as they do in every package.

#include "host.cuh"

namespace {

constexpr int SWEEPS = 4; // of Jacobi's method, which reaches f32's precision in as many

struct Simulation {
    int n, cells, wall;
    float dt, mu, lambda, gravity;
    const float *position, *velocity, *strain, *target;
    float *state; // rows of n: three of x, then nine of F
    float4 *sums, *speeds;
    float *result, *loss;
};

struct Particle {
    float x[3], v[3], C[3][3], F[3][3];
};

// The 27 nodes around a particle.
struct Stencil {
    int first;
    float fx[3], w[3][3];

    __device__ Stencil(const float x[3], int cells) : first(0) {
        for (int d = 0; d < 3; d++) {
            int base = (int)(x[d] * cells - 0.5f);
            float f = fx[d] = x[d] * cells - base;
            first = first * cells + base;
            w[d][0] = 0.5f * (1.5f - f) * (1.5f - f);
            w[d][1] = 0.75f - (f - 1) * (f - 1);
            w[d][2] = 0.5f * (f - 0.5f) * (f - 0.5f);
        }
    }
};

__device__ float dot(const float a[3], const float b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

__device__ float determinant(const float A[3][3]) {
    return A[0][0] * (A[1][1] * A[2][2] - A[1][2] * A[2][1]) -
           A[0][1] * (A[1][0] * A[2][2] - A[1][2] * A[2][0]) +
           A[0][2] * (A[1][0] * A[2][1] - A[1][1] * A[2][0]);
}

__device__ void turn(float a[3], float b[3], float cosine, float sine) {
    for (int d = 0; d < 3; d++) {
        float first = a[d];
        a[d] = cosine * first - sine * b[d];
        b[d] = sine * first + cosine * b[d];
    }
}

// U V^T of an SVD by one-sided Jacobi: turns the rows of F until they are orthogonal. Then
// B = U^T F = S V^T. If F is inverted, the least singular value takes the sign.
__device__ void rotation_of(const float F[3][3], bool is_inverted, float R[3][3]) {
    float B[3][3], Ut[3][3];
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            B[i][j] = F[i][j], Ut[i][j] = i == j, R[i][j] = 0;
#pragma unroll
    for (int pair = 0; pair < 3 * SWEEPS; pair++) {
        int a = pair % 3, b = (pair + 1) % 3;
        float across = 2 * dot(B[a], B[b]), gap = dot(B[b], B[b]) - dot(B[a], B[a]);
        float tangent =
            across / (gap + copysignf(sqrtf(gap * gap + across * across + 1e-30f), gap));
        float cosine = rsqrtf(1 + tangent * tangent);
        turn(B[a], B[b], cosine, cosine * tangent);
        turn(Ut[a], Ut[b], cosine, cosine * tangent);
    }
    float squares[] = {dot(B[0], B[0]), dot(B[1], B[1]), dot(B[2], B[2])};
    float least = fminf(squares[0], fminf(squares[1], squares[2]));
    for (int k = 0; k < 3; k++) {
        float scale = rsqrtf(squares[k]) * (is_inverted && squares[k] == least ? -1 : 1);
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                R[i][j] += Ut[k][i] * scale * B[k][j];
    }
}

__device__ void add_to_node(float4 *node, float4 terms) {
#if __CUDA_ARCH__ >= 900
    atomicAdd(node, terms);
#else
    atomicAdd(&node->x, terms.x);
    atomicAdd(&node->y, terms.y);
    atomicAdd(&node->z, terms.z);
    atomicAdd(&node->w, terms.w);
#endif
}

__device__ void gather(const Simulation &s, Particle &p) {
    Stencil stencil(p.x, s.cells);
    const float4 *__restrict__ speeds = s.speeds + stencil.first;
#pragma unroll
    for (int node = 0; node < 27; node++) {
        int at[] = {node / 9, node / 3 % 3, node % 3};
        float weight = stencil.w[0][at[0]] * stencil.w[1][at[1]] * stencil.w[2][at[2]];
        float4 speed = speeds[(at[0] * s.cells + at[1]) * s.cells + at[2]];
        float share[] = {weight * speed.x, weight * speed.y, weight * speed.z};
        for (int i = 0; i < 3; i++) {
            p.v[i] += share[i];
            for (int j = 0; j < 3; j++)
                p.C[i][j] += share[i] * (at[j] - stencil.fx[j]);
        }
    }
    for (int i = 0; i < 3; i++) {
        p.x[i] += s.dt * p.v[i];
        for (int j = 0; j < 3; j++)
            p.C[i][j] *= 4 * s.cells;
    }
}

__device__ void deform(const Simulation &s, Particle &p) {
    for (int j = 0; j < 3; j++) {
        float column[] = {p.F[0][j], p.F[1][j], p.F[2][j]};
        for (int i = 0; i < 3; i++)
            p.F[i][j] += s.dt * dot(p.C[i], column);
    }
}

__device__ void scatter(const Simulation &s, const Particle &p) {
    float J = determinant(p.F), R[3][3],
          affine[3][3]; // the last is per cell, not per unit of length
    rotation_of(p.F, J < 0, R);
    for (int i = 0; i < 3; i++) {
        float stretch[] = {p.F[i][0] - R[i][0], p.F[i][1] - R[i][1], p.F[i][2] - R[i][2]};
        for (int j = 0; j < 3; j++) {
            float stress = 2 * s.mu * dot(stretch, p.F[j]) + (i == j ? s.lambda * J * (J - 1) : 0);
            affine[i][j] = p.C[i][j] / s.cells - 4 * s.dt * s.cells * stress;
        }
    }
    Stencil stencil(p.x, s.cells);
#pragma unroll
    for (int node = 0; node < 27; node++) {
        int i = node / 9, j = node / 3 % 3, k = node % 3;
        float weight = stencil.w[0][i] * stencil.w[1][j] * stencil.w[2][k];
        float arm[] = {i - stencil.fx[0], j - stencil.fx[1], k - stencil.fx[2]};
        add_to_node(s.sums + stencil.first + (i * s.cells + j) * s.cells + k,
                    {weight * (p.v[0] + dot(affine[0], arm)),
                     weight * (p.v[1] + dot(affine[1], arm)),
                     weight * (p.v[2] + dot(affine[2], arm)), weight});
    }
}

template <bool IS_FIRST> __global__ void __launch_bounds__(BLOCK) transfer(Simulation s) {
    int index = blockIdx.x * BLOCK + threadIdx.x;
    if (index >= s.n)
        return;
    Particle p{};
    float *x = s.state + index, *F = x + 3 * s.n;
    for (int i = 0; i < 3; i++) {
        p.x[i] = IS_FIRST ? s.position[3 * index + i] : x[i * s.n];
        p.v[i] = IS_FIRST ? s.velocity[3 * index + i] : 0;
        for (int j = 0; j < 3; j++)
            p.F[i][j] = IS_FIRST ? s.strain[9 * index + 3 * i + j] : F[(3 * i + j) * s.n];
    }
    if (!IS_FIRST) {
        gather(s, p);
        deform(s, p);
    }
    for (int i = 0; i < 3; i++) {
        x[i * s.n] = p.x[i];
        for (int j = 0; j < 3; j++)
            F[(3 * i + j) * s.n] = p.F[i][j];
    }
    scatter(s, p);
}

__device__ float stopped(const Simulation &s, float speed, int index) {
    return (speed < 0 ? index < s.wall : index >= s.cells - s.wall) ? 0 : speed;
}

// An empty node's velocity is only ever read with no weight, so it is left as it is.
__global__ void __launch_bounds__(BLOCK) update_grid(Simulation s) {
    int row = blockIdx.x * BLOCK + threadIdx.x, plane = s.cells * s.cells;
    if (row >= plane)
        return;
    int node = blockIdx.y * plane + row;
    float4 sum = s.sums[node];
    if (sum.w == 0)
        return;
    float scale = 1 / (sum.w + 1e-6f);
    s.speeds[node] = {stopped(s, sum.x * scale, blockIdx.y),
                      stopped(s, sum.y * scale - s.dt * s.gravity, row / s.cells),
                      stopped(s, sum.z * scale, row % s.cells), 0};
    s.sums[node] = {};
}

__global__ void __launch_bounds__(BLOCK) measure(Simulation s) {
    int index = blockIdx.x * BLOCK + threadIdx.x;
    float error = 0;
    if (index < s.n) {
        Particle p{};
        for (int i = 0; i < 3; i++)
            p.x[i] = s.state[i * s.n + index];
        gather(s, p);
        for (int i = 0; i < 3; i++) {
            float miss = p.v[i] - s.target[3 * index + i];
            s.result[3 * index + i] = p.v[i];
            error += miss * miss;
        }
    }
    add_over_block(s.loss, error);
}

} // namespace

EXPORT const char *record_mpm3d(const int *integers, const float *floats,
                                const void *const *inputs) {
    int n = integers[0], cells = integers[1], steps = integers[2];
    size_t nodes = (size_t)cells * cells * cells;
    Simulation s = {
        .n = n,
        .cells = cells,
        .wall = integers[3],
        .dt = floats[0],
        .mu = floats[1],
        .lambda = floats[2],
        .gravity = floats[3],
        .position = allocate<float>(3 * n, inputs[0]),
        .velocity = allocate<float>(3 * n, inputs[1]),
        .strain = allocate<float>(9 * n, inputs[2]),
        .target = allocate<float>(3 * n, inputs[3]),
        .state = allocate<float>(12 * n),
        .sums = allocate<float4>(nodes),
        .speeds = allocate<float4>(nodes),
        .result = allocate<float>(3 * n),
        .loss = allocate<float>(1),
    };
    output = s.result;
    return record([=] {
        clear(s.loss, sizeof *s.loss);
        for (int t = 0; t < steps; t++) {
            launch(t ? transfer<false> : transfer<true>, blocks_for(n), s);
            launch(update_grid, dim3(blocks_for(cells * cells), cells), s);
        }
        launch(measure, blocks_for(n), s);
    });
}
