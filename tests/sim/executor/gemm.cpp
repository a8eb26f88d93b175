// cuBLAS's matrix product. Operands are widened and packed into panels, then multiplied in tiles.
extern "C" {
#include "tests/sim/executor/executor.h"
}

#include <algorithm>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector>

#if defined(__x86_64__)
#define FOR_EACH_PROCESSOR __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

namespace
{

constexpr int TILE_COLUMNS = 6;
template <class Sum> constexpr int TILE_ROWS = 128 / sizeof(Sum);

template <class Sum>
__attribute__((always_inline)) inline void multiply(const Sum *a, const Sum *b, int64_t k, Sum *out)
{
    typedef Sum vector __attribute__((vector_size(64), aligned(sizeof(Sum))));
    const vector *rows = reinterpret_cast<const vector *>(a);
    vector sums[TILE_COLUMNS][2] = {};
    for (int64_t i = 0; i < k; i++, rows += 2, b += TILE_COLUMNS) {
#pragma GCC unroll 6
        for (int column = 0; column < TILE_COLUMNS; column++) {
            sums[column][0] += rows[0] * b[column];
            sums[column][1] += rows[1] * b[column];
        }
    }
    memcpy(out, sums, sizeof sums);
}

FOR_EACH_PROCESSOR void multiply_tile(const float *a, const float *b, int64_t k, float *out)
{
    multiply(a, b, k, out);
}

FOR_EACH_PROCESSOR void multiply_tile(const double *a, const double *b, int64_t k, double *out)
{
    multiply(a, b, k, out);
}

// One matrix of a batch, with its accesses recorded. `rows` and `columns` are as it is stored.
template <class Element>
Element *locate(const matrix &m, int64_t batch, int64_t rows, int64_t columns, bool is_write)
{
    uint64_t address = m.address + batch * m.stride * sizeof(Element);
    for (int64_t column = 0; column < columns; column++)
        race_touch(address + column * m.leading * sizeof(Element), rows * sizeof(Element),
                   is_write);
    return static_cast<Element *>(at(address));
}

void keep_ten_bits(std::vector<float> &values)
{
    for (float &value : values)
        value = __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, value) & ~0x1fffU);
}

void keep_ten_bits(std::vector<double> &)
{
}

// Packs `lines` of `k` elements into panels of WIDTH lines, whose elements alternate.
template <int WIDTH, class In, class Sum>
void pack(std::vector<Sum> &panels, const matrix &m, int64_t batch, int64_t lines, int64_t k,
          bool lines_are_columns)
{
    const In *from =
        locate<In>(m, batch, lines_are_columns ? k : lines, lines_are_columns ? lines : k, false);
    int64_t line_step = lines_are_columns ? m.leading : 1, step = lines_are_columns ? 1 : m.leading;
    panels.assign(round_up(lines, WIDTH) * k, 0);
    for (int64_t first = 0; first < lines; first += WIDTH) {
        int64_t count = std::min<int64_t>(WIDTH, lines - first);
        for (int64_t i = 0; i < k; i++)
            for (int64_t line = 0; line < count; line++)
                panels[first * k + i * WIDTH + line] = from[(first + line) * line_step + i * step];
    }
}

template <class In, class Out, class Sum> void product(const gemm &g, int64_t batch)
{
    constexpr int ROWS = TILE_ROWS<Sum>;
    static std::vector<Sum> a, b;
    int64_t k = g.alpha == 0 ? 0 : g.k;
    pack<ROWS, In>(a, g.a, batch, g.m, k, g.a.is_transposed);
    pack<TILE_COLUMNS, In>(b, g.b, batch, g.n, k, !g.b.is_transposed);
    if (g.allows_tf32)
        keep_ten_bits(a), keep_ten_bits(b);
    // As a split along k does, whose partial sums pass through the output's type.
    int64_t split = g.allows_narrow_sums && sizeof(Out) < sizeof(Sum) ? k / 2 : 0;
    Out *c = locate<Out>(g.c, batch, g.m, g.n, true);
    Sum alpha = g.alpha, beta = g.beta, head[TILE_COLUMNS][ROWS], tile[TILE_COLUMNS][ROWS];
    for (int64_t row = 0; row < g.m; row += ROWS) {
        for (int64_t column = 0; column < g.n; column += TILE_COLUMNS) {
            const Sum *left = a.data() + row * k, *right = b.data() + column * k;
            if (split)
                multiply_tile(left, right, split, head[0]);
            multiply_tile(left + split * ROWS, right + split * TILE_COLUMNS, k - split, tile[0]);
            for (int64_t j = 0; j < std::min<int64_t>(TILE_COLUMNS, g.n - column); j++) {
                Out *out = c + (column + j) * g.c.leading + row;
                for (int64_t i = 0; i < std::min<int64_t>(ROWS, g.m - row); i++) {
                    Sum sum = alpha * (split ? Sum(Out(head[j][i])) + tile[j][i] : tile[j][i]);
                    out[i] = Out(beta == 0 ? sum : sum + beta * Sum(out[i]));
                }
            }
        }
    }
}

template <class Narrow> void narrow_product(const gemm &g, int64_t batch)
{
    if (g.c.type == CUDA_R_32F)
        product<Narrow, float, float>(g, batch);
    else
        product<Narrow, Narrow, float>(g, batch);
}

} // namespace

void gemm_run(const gemm *g)
{
    for (int64_t batch = 0; batch < g->batches; batch++) {
        if (g->a.type == CUDA_R_64F)
            product<double, double, double>(*g, batch);
        else if (g->a.type == CUDA_R_32F)
            product<float, float, float>(*g, batch);
        else if (g->a.type == CUDA_R_16F)
            narrow_product<__half>(*g, batch);
        else
            narrow_product<__nv_bfloat16>(*g, batch);
    }
}
