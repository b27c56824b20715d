// How often each row is in each resample, as in reference/resampling.py. A thread takes one
// position, and walks back to the start of its block.

__device__ unsigned long long mix(unsigned long long x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

__device__ double uniform(unsigned long long bits) { return (bits >> 11) * 0x1p-53; }

template <typename Real>
__global__ void counts(long long key, long long first, long long replicates, long long rows,
                       long long block, int stationary, Real* __restrict__ out) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= replicates * rows) return;
    constexpr unsigned long long GOLDEN = 0x9E3779B97F4A7C15ull;
    const long long replicate = thread / rows, position = thread % rows;
    const unsigned long long stream = mix((first + replicate) * GOLDEN + key) + GOLDEN;
    long long start = stationary ? position : position - position % block;
    while (stationary && start && uniform(mix(mix(stream + start * GOLDEN))) * block >= 1) --start;
    const long long row = (long long)(uniform(mix(stream + start * GOLDEN)) * rows);
    atomicAdd(out + replicate * rows + (row + position - start) % rows, Real(1));
}
