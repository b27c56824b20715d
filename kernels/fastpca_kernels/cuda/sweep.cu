// Products of M = scale * (values - shift) with BLOCK vectors: T = V M', Y = T M, or both in one
// read of M.
//
// A thread block takes every gridDim.x-th tile of ROWS rows, within one chunk of columns
// (blockIdx.y). Each thread owns OWNED columns of the chunk, and keeps its elements of V and Y in
// registers throughout. Tiles arrive in shared memory by asynchronous copies, STAGES - 1 ahead, in
// the order that suits the matrix's layout. Past the edges, the last row repeats with no weight
// and the columns are zero. Partial results are written apart and summed by the caller: nothing is atomic.
//
// OWNED, STAGES, TILE_BYTES and MOST_THREADS are defined by the launcher.

constexpr int STEP = 4;     // rows that are reduced across the block together
constexpr int FLUSH = 32;   // tiles summed in Real before they move to double
constexpr int FORWARD = 1;  // flags of `mode`
constexpr int BACKWARD = 2;

#if __CUDA_ARCH__ >= 800
using Address = unsigned;
__device__ inline Address address_of(void* shared) { return __cvta_generic_to_shared(shared); }
#else
using Address = unsigned char*;
__device__ inline Address address_of(void* shared) { return (Address)shared; }
#endif

template <typename T>
__device__ inline void copy_async(Address shared, const T* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2;"
                 :: "r"(shared), "l"(__cvta_generic_to_global(global)), "n"(sizeof(T)) : "memory");
#else
    *(T*)shared = *global;
#endif
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Returns once only the latest STAGES - 2 of this thread's commits are still under way.
__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
#endif
}

// Lane l gets the warp's total of x[l % COUNT]. Lanes swap halves, which takes about one shuffle
// for each value where separate totals would take five.
template <int HALF, typename Real>
__device__ inline void swap_halves(Real* x, int lane) {
#pragma unroll
    for (int i = 0; i < HALF; ++i) {
        const Real kept = lane & HALF ? x[i + HALF] : x[i], sent = lane & HALF ? x[i] : x[i + HALF];
        x[i] = kept + __shfl_xor_sync(0xffffffffu, sent, HALF);
    }
    if constexpr (HALF > 1) swap_halves<HALF / 2>(x, lane);
}

template <int COUNT, typename Real>
__device__ inline Real warp_totals(Real* x, int lane) {
    swap_halves<COUNT / 2>(x, lane);
#pragma unroll
    for (int distance = COUNT; distance < 32; distance *= 2)
        x[0] += __shfl_xor_sync(0xffffffffu, x[0], distance);
    return x[0];
}

template <typename Stored, typename Real, int BLOCK, bool BY_ROWS>
__global__ void __launch_bounds__(MOST_THREADS)
sweep(const Stored* __restrict__ values, long long stride,  // between rows if BY_ROWS, or columns
      long long length, long long size, const Real* __restrict__ shift, int transposed,
      const Real* __restrict__ scale, int scaled, int masked, int mode, int count,
      const Real* __restrict__ vectors,  // V: [count][size]
      Real* __restrict__ image,          // T: [chunks][count][length], or [count][length] if read
      double* __restrict__ partial) {    // Y: [gridDim.x][count][size], zeroed
    constexpr int ROWS = TILE_BYTES / sizeof(Stored), SUMS = STEP * BLOCK;
    constexpr int EXTRAS = ROWS * (BLOCK + 2);  // each row's elements of T, its shift, its scale
    extern __shared__ __align__(16) unsigned char memory[];
    __shared__ Real extras[STAGES][EXTRAS];
    __shared__ Real of_warps[2][MOST_THREADS / 32][32];
    __shared__ __align__(16) Real totals[MOST_THREADS / 32][32];

    const int thread = threadIdx.x, threads = blockDim.x, lane = thread % 32, warp = thread / 32;
    const int owned = warp * 32 * OWNED + lane;  // the first; the others follow every 32
    const int pitch = OWNED * threads + 4;  // the padding spreads a column over the banks
    const long long left = (long long)blockIdx.y * OWNED * threads;
    const int width = size - left < OWNED * threads ? size - left : OWNED * threads;
    const long long tiles = (length + ROWS - 1) / ROWS;

    auto fetch = [&](long long tile, int stage) {
        if (tile < tiles) {
            const long long top = tile * ROWS;
            const int last = length - top < ROWS ? length - top - 1 : ROWS - 1;
            // Neighbouring lanes take neighbouring elements, and step along the warp's columns.
            constexpr int JUMP = BY_ROWS ? 32 : 32 / ROWS;
            const int first = BY_ROWS ? owned : owned - lane + lane / ROWS;
            const int row = BY_ROWS ? 0 : lane % ROWS;
            const Stored* from = BY_ROWS ? values + top * stride + left + first
                                         : values + top + min(row, last) + (left + first) * stride;
            Address to = address_of((Stored*)memory + (stage * ROWS + row) * pitch + first);
#pragma unroll 1
            for (int turn = 0, room = width - first; turn < ROWS; ++turn) {
#pragma unroll
                for (int c = 0; c < OWNED; ++c) {
                    if (c * JUMP < room)
                        copy_async(to + c * JUMP * sizeof(Stored), BY_ROWS ? from + c * JUMP : from);
                    if (!BY_ROWS) from += JUMP * stride;
                }
                to += (BY_ROWS ? pitch : OWNED * JUMP) * sizeof(Stored);
                if (!BY_ROWS) room -= OWNED * JUMP;
                if (BY_ROWS && turn < last) from += stride;
            }
#pragma unroll 1
            for (int i = thread; i < EXTRAS; i += threads) {
                const int kind = i / ROWS, row = i % ROWS;
                const Real* source = kind == BLOCK       ? (transposed ? shift : nullptr)
                                     : kind == BLOCK + 1 ? (scaled ? scale : nullptr)
                                     : mode == BACKWARD && kind < count ? image + kind * length
                                                                        : nullptr;
                if (source && (row <= last || kind == BLOCK))
                    copy_async(address_of(&extras[stage][i]), source + top + min(row, last));
                else
                    extras[stage][i] = kind == BLOCK + 1 && row <= last;
            }
        }
        commit_copies();
    };

    Real v[OWNED][BLOCK], y[OWNED][BLOCK];
    Real* centre = (Real*)(memory + STAGES * TILE_BYTES * pitch) + owned;  // no register is left
#pragma unroll
    for (int c = 0; c < OWNED; ++c) {
        const int column = owned + c * 32;
        centre[c * 32] = transposed ? 0 : shift[left + min(column, width - 1)];
#pragma unroll
        for (int j = 0; j < BLOCK; ++j) {
            const bool is_given = mode & FORWARD && j < count && column < width;
            v[c][j] = is_given ? vectors[j * size + left + column] : 0;
            y[c][j] = 0;
        }
    }

    auto flush = [&] {
        if (mode == FORWARD) return;
        double* to = partial + (long long)blockIdx.x * count * size + left + owned;
#pragma unroll
        for (int j = 0; j < BLOCK; ++j, to += size) {
#pragma unroll
            for (int c = 0; c < OWNED; ++c) {
                if (j < count && owned + c * 32 < width) to[c * 32] += y[c][j];
                y[c][j] = 0;
            }
        }
    };

    for (int column = width + thread; column < pitch; column += threads)
        for (int row = 0; row < STAGES * ROWS; ++row) ((Stored*)memory)[row * pitch + column] = 0;
    for (int stage = 0; stage < STAGES - 1; ++stage) fetch(blockIdx.x + stage * gridDim.x, stage);
    int done = 0, turn = 0;
    for (long long tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const int stage = done % STAGES;
        await_copies();
        __syncthreads();  // this tile has arrived, and nobody still reads the one before it
        fetch(tile + (STAGES - 1) * gridDim.x, (done + STAGES - 1) % STAGES);
        const Stored* from = (const Stored*)memory + stage * ROWS * pitch + owned;

#pragma unroll 1
        for (int top = 0; top < ROWS; top += STEP) {
            Real x[STEP][OWNED];
#pragma unroll
            for (int r = 0; r < STEP; ++r) {
                const Real row_shift = extras[stage][BLOCK * ROWS + top + r];
#pragma unroll
                for (int c = 0; c < OWNED; ++c) {
                    const Real value = from[(top + r) * pitch + c * 32];
                    x[r][c] = masked && value != value ? 0 : value - row_shift - centre[c * 32];
                }
            }

            // Each lane now looks after one element of T.
            const int row = top + lane % SUMS / BLOCK, vector = lane % BLOCK;
            const Real factor = extras[stage][(BLOCK + 1) * ROWS + row];
            Real t = extras[stage][vector * ROWS + row];
            if (mode & FORWARD) {
                Real sums[SUMS];
#pragma unroll
                for (int i = 0; i < SUMS; ++i) {
                    sums[i] = 0;
#pragma unroll
                    for (int c = 0; c < OWNED; ++c) sums[i] += x[i / BLOCK][c] * v[c][i % BLOCK];
                }
                turn ^= 1;  // a slow warp may still be reading the other half
                of_warps[turn][warp][lane] = warp_totals<SUMS>(sums, lane);
                __syncthreads();
                for (int other = 0; other < threads / 32; ++other) t += of_warps[turn][other][lane];
                t *= factor;
            }
            if (mode == FORWARD) {
                if (thread < SUMS && vector < count && tile * ROWS + row < length)
                    image[((long long)blockIdx.y * count + vector) * length + tile * ROWS + row] = t;
                continue;
            }
            __syncwarp();
            totals[warp][lane] = t * factor;
            __syncwarp();
#pragma unroll
            for (int i = 0; i < SUMS; ++i) {
                const Real total = totals[warp][i];
#pragma unroll
                for (int c = 0; c < OWNED; ++c) y[c][i % BLOCK] += x[i / BLOCK][c] * total;
            }
        }

        ++done;
        if (sizeof(Real) < sizeof(double) && done % FLUSH == 0) flush();
    }
    flush();
}
