// out = scale * (values - shift), with NaN as zero if masked: one tile, ready for cuBLAS.
// `out` is contiguous, in the order of `values`, so both sides are coalesced.

template <typename Stored>
__global__ void fill(const Stored* __restrict__ values, long long row_stride,
                     long long column_stride, int rows, int columns, int by_rows,
                     const double* __restrict__ shift, int transposed,
                     const double* __restrict__ scale, int scaled, int masked,
                     double* __restrict__ out) {
    const unsigned count = (unsigned)rows * columns, run = by_rows ? columns : rows;
    for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < count;
         at += gridDim.x * blockDim.x) {
        const unsigned outer = at / run, inner = at - outer * run;
        const long long row = by_rows ? outer : inner, column = by_rows ? inner : outer;
        const double x = values[row * row_stride + column * column_stride];
        const double centred = masked && x != x ? 0.0 : x - shift[transposed ? row : column];
        out[at] = scaled ? centred * scale[row] : centred;
    }
}
