// Eigenvalues of tridiagonal matrices by counting the signs of pivots: one thread for each.
// The inputs are [size][replicates] and `out` is [count][replicates].

template <typename Real>
__global__ void bisect(const Real* __restrict__ diagonals, const Real* __restrict__ squares,
                       long long size, long long count, long long replicates, long long halvings,
                       Real* __restrict__ out) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= count * replicates) return;
    Real point = 0.5, step = 0.25;
    for (long long halving = 0; halving < halvings; ++halving, step /= 2) {
        Real pivot = 1;
        long long larger = 0;
        for (long long at = thread % replicates; at < size * replicates; at += replicates) {
            pivot = diagonals[at] - point - squares[at] / pivot;
            larger += pivot >= 0;
        }
        point += larger > thread / replicates ? step : -step;
    }
    out[thread] = point;
}
