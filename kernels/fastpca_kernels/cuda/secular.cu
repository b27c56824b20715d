// Roots of the secular equation, as in reference/resampling.py: one thread for each.
// `squares` is [poles][replicates] and `out` [roots][replicates], so that a warp reads together.

template <typename Real>
__global__ void secular(const Real* __restrict__ gaps, const Real* __restrict__ squares,
                        long long poles, long long roots, long long replicates, long long steps,
                        const Real* __restrict__ limits, Real* __restrict__ out) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= roots * replicates) return;
    const long long k = thread / replicates;
    const Real* own = squares + thread % replicates;
    const Real gap = gaps[(k + 1) * poles + k], rounding = limits[0], settled = limits[1];
    Real offset = fmin(own[k * replicates], gap / 2);
    for (long long step = 0; step < steps; ++step) {
        const Real* from = gaps + (offset > 0 ? k : k + 1) * poles;
        Real above = 0, below = 0, a = 0, b = 0;
        for (long long j = 0; j < poles; ++j) {
            const Real inverse = 1 / (from[j] + offset), term = own[j * replicates] * inverse;
            if (j <= k) {
                above += term;
                a += term * inverse;
            } else {
                below += term;
                b += term * inverse;
            }
        }
        const Real value = 1 - above - below, before = offset;
        if (fabs(value) > rounding * (1 + above - below)) {
            const Real x = offset > 0 ? offset : gap + offset;
            const Real y = offset > 0 ? gap - offset : -offset;
            const Real c = (value + a * x - b * y) * gap;
            a *= x * x;
            b *= y * y;
            const bool is_upper = c > 2 * (a - b);
            const Real middle = a + b + (is_upper ? c : -c);
            const Real far = fabs(middle) + sqrt((c - a + b) * (c - a + b) + 4 * a * b);
            offset = gap * (middle > 0 ? 2 * (is_upper ? a : -b) / far : -far / (2 * c));
        }
        if (fabs(offset - before) <= settled * fabs(offset)) {
            out[thread] = offset;
            return;
        }
    }
}
