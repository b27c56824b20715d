// Weighted sums of 1, d and d * d for each variable, where d = value - shift.
//
// `ways` threads share a variable, each taking every ways-th sample. If the samples of a variable
// are adjacent in memory, those threads are adjacent too, `ways` is a multiple of 32, and each
// warp writes one total. Otherwise adjacent threads take adjacent variables and each writes its
// own. Either way `out` is [3][totals for each variable][variables], and nothing is atomic.

template <typename Stored>
__global__ void moments(const Stored* __restrict__ values, long long sample_stride,
                        long long variable_stride, long long samples, long long variables,
                        int by_samples, long long ways, const double* __restrict__ shift,
                        const double* __restrict__ weights, int weighted, int masked,
                        double* __restrict__ out) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= variables * ways) return;  // whole warps, where they shuffle
    const long long variable = by_samples ? thread % variables : thread / ways;
    const long long way = by_samples ? thread / variables : thread % ways;
    const Stored* column = values + variable * variable_stride;
    const double centre = shift[variable];

    constexpr int BATCH = 8;  // loads in flight
    double sums[3] = {0, 0, 0};
    for (long long first = way; first < samples; first += BATCH * ways) {
        Stored x[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const long long sample = first + i * ways;
            x[i] = column[(sample < samples ? sample : first) * sample_stride];
        }
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const long long sample = first + i * ways;
            if (sample >= samples || (masked && x[i] != x[i])) continue;
            const double weight = weighted ? weights[sample] : 1.0, deviation = x[i] - centre;
            sums[0] += weight;
            sums[1] += weight * deviation;
            sums[2] += weight * deviation * deviation;
        }
    }

    const long long totals = by_samples ? ways : ways / 32, total = by_samples ? way : way / 32;
#pragma unroll
    for (int kind = 0; kind < 3; ++kind) {
        if (!by_samples) {
            for (int distance = 16; distance; distance /= 2)
                sums[kind] += __shfl_xor_sync(0xffffffffu, sums[kind], distance);
        }
        if (by_samples || way % 32 == 0)
            out[(kind * totals + total) * variables + variable] = sums[kind];
    }
}
