/* Checks each level's kernels against scalar loops, also where Python cannot run. */
#ifdef EMULATED /* SIMDe stands in for the instructions of x86-64, and these lines for what it lacks. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <cpuid.h>
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#define GP_USING(features)
#define GP_HAS(feature) 1
#define KEEP_IN_REGISTER(v) (void)0
#define __get_cpuid_count(leaf, part, features, ...) (*(features) = ~0u)
#define _mm256_dpbusd_avx_epi32 _mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 _mm256_dpwssd_epi32
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(v) (__m128i)__builtin_convertvector((vi)(v), VECTOR(int8_t, 16))
#endif
#include "kernels/levels.h"
#include <stdio.h>
#include <stdlib.h>

enum { DIM = 200, ROWS = 3 * GP_TILE }; /* neither is a whole number of the widest vectors or tiles */
static const gp_kernels *kernels;
static int wrong;

static void expect(double got, double wanted, double tolerance) {
    wrong += !(fabs(got - wanted) <= tolerance * (1 + fabs(wanted)));
}

static void check_distances(void) {
    float f32[DIM], query32[DIM], shifted[DIM], zeros32[DIM] = {0};
    double f64[DIM], query[DIM], zeros[DIM] = {0};
    _Float16 f16[DIM];
    uint8_t u8[DIM];
    int8_t i8[DIM];
    const void *rows[GP_TYPES] = {f32, f64, f16, u8, i8};
    double l2 = 0, l1 = 0, dot = 0, norm = 0, measured;
    for (int i = 0; i < DIM; i++) {
        f64[i] = f32[i] = f16[i] = u8[i] = i8[i] = 1 + rand() % 127;
        query[i] = query32[i] = rand() % 100;
        l2 += pow(query[i] - f64[i], 2), l1 += fabs(query[i] - f64[i]);
        dot += query[i] * f64[i], norm += f64[i] * f64[i];
        double wanted[GP_METRICS] = {l2, 1 - dot / sqrt(norm), -dot, l1};
        for (int type = 0; type < GP_TYPES; type++) {
            for (int metric = 0; metric < GP_METRICS; metric++) {
                expect(kernels->exact[metric][type](query, rows[type], i + 1), wanted[metric], 1e-12);
                expect(kernels->fast[metric][type](query32, rows[type], i + 1), wanted[metric], 1e-5);
                gp_rows stored = {rows[type], NULL, 0};
                wrong += !kernels->measure[metric][type](query, &stored, (int64_t[]){0}, 1, i + 1, &measured);
                expect(measured, metric == GP_EUCLIDEAN ? sqrt(l2) : metric == GP_COSINE ? fmax(wanted[metric], 0) : wanted[metric], 1e-12);
            }
            const void *centre = type == GP_F64 ? (void *)zeros : zeros32;
            expect(kernels->shift[type](rows[type], 2, centre, i + 1, shifted), 4 * norm, 1e-5);
        }
    }
}

static void check_within(void) {
    static double columns[5 * 64 + GP_PANEL], query[5] = {1, 2, 3, 4, 5};
    for (int i = 0; i < 5 * 64; i++) columns[i] = rand() % 7;
    for (int count = 1; count <= 64; count++) for (int power = 1; power <= 2; power++) {
        uint64_t wanted = 0;
        for (int i = 0; i < count; i++) {
            double sum = 0;
            for (int axis = 0; axis < 5; axis++) sum += pow(fabs(query[axis] - columns[axis * count + i]), power);
            wanted |= (uint64_t)(sum <= 12) << i;
        }
        wrong += wanted != kernels->within(query, columns, count, 5, 12, power == 1 ? GP_MANHATTAN : GP_EUCLIDEAN);
    }
}

/* With these rows and columns, the projections take every shape of tile. */
static void check_projections(const gp_kernels *previous) {
    enum { COUNT = GP_TILE + 1, PANELS = 15, COLUMNS = PANELS * GP_PANEL };
    static float rows[COUNT][DIM], basis[PANELS][DIM][GP_PANEL], out[4][COUNT][COLUMNS];
    static int16_t shorts[COUNT][DIM], short_basis[PANELS][DIM / 2][GP_PANEL][2];
    for (int i = 0; i < DIM; i++) {
        for (int r = 0; r < COUNT; r++) rows[r][i] = rand() % 1000 / 7.0 - 20;
        for (int c = 0; c < COLUMNS; c++) {
            basis[c / GP_PANEL][i][c % GP_PANEL] = rand() % 1000 / 7.0 - 20;
            short_basis[c / GP_PANEL][i / 2][c % GP_PANEL][i % 2] = rand() % 2001 - 1000;
        }
    }
    kernels->to_shorts(rows[0], COUNT * DIM, 3, shorts[0]);
    kernels->project(rows, COUNT, DIM, DIM, basis, COLUMNS, out[0][0], COLUMNS);
    kernels->overlap(rows, COUNT, DIM, DIM, basis, COLUMNS, out[1][0], COLUMNS);
    kernels->project_shorts(shorts, COUNT, DIM / 2, DIM / 2, short_basis, COLUMNS, out[2][0], COLUMNS);
    for (int r = 0; r < COUNT; r++) for (int c = 0; c < COLUMNS; c++) {
        double product = 0, overlap = 0, whole = 0;
        for (int i = 0; i < DIM; i++) {
            const double axis = basis[c / GP_PANEL][i][c % GP_PANEL];
            product += rows[r][i] * axis, overlap += fmin(rows[r][i], axis);
            whole += (int)(3 * rows[r][i]) * short_basis[c / GP_PANEL][i / 2][c % GP_PANEL][i % 2];
        }
        expect(out[0][r][c], product, 1e-5), expect(out[1][r][c], overlap, 1e-5), expect(out[2][r][c], (float)whole, 0);
    }
    if (!previous || previous->within != kernels->within) return; /* levels of one family must give the same bits */
    previous->project(rows, COUNT, DIM, DIM, basis, COLUMNS, out[3][0], COLUMNS);
    wrong += memcmp(out[0], out[3], sizeof out[0]) != 0;
}

/* `extreme` rows hold only the largest codes, whose sums are the first to overflow. */
static void check_sieve(const int dim, int extreme) {
    const int lanes = kernels->sieve_panel;
    uint8_t (*codes)[dim] = malloc((ROWS + lanes) * dim), (*queries)[dim] = codes + ROWS;
    uint8_t passed[ROWS * lanes / 8], again[sizeof passed];
    int8_t *panel = malloc(kernels->panel_bytes(dim));
    float row[dim], terms[ROWS][3] = {{0}}, limits[3][lanes], dots[ROWS][lanes];
    int32_t leaders[lanes];
    kernels->quantize(memset(row, 0, sizeof row), dim, 0, codes[0]);
    const int offset = codes[0][0];
#define CODE(byte) (int8_t)((byte) - offset)
    for (int r = 0; r < ROWS + lanes; r++) {
        double errors = 0, squares = 0;
        for (int i = 0; i < dim; i++) row[i] = extreme ? r % 2 * 200 - 100 : rand() % 201 - 100;
        gp_rounding rounded = kernels->quantize(row, dim, r >= ROWS, codes[r]);
        for (int i = 0; i < dim; i++) {
            const double kept = CODE(codes[r][i]) * (double)rounded.step;
            wrong += fabs(kept - row[i]) > 0.501 * rounded.step;
            errors += pow(kept - row[i], 2), squares += kept * kept;
        }
        expect(rounded.error, sqrt(errors), 5e-3), expect(rounded.squared_norm, squares, (dim + 32) * 0x1p-24);
    }
    for (int r = 0; r < ROWS; r++) terms[r][0] = 1, terms[r][1] = rand() % 99, terms[r][2] = rand() % 99;
    for (int p = 0; p < lanes; p++) limits[0][p] = p + 0.5, limits[1][p] = rand() % 99, limits[2][p] = -(rand() % 99);
    kernels->pack(queries[0], dim, panel);
    kernels->sieve(codes[0], ROWS, dim, terms[0], panel, limits[0], passed, NULL);
    kernels->sieve(codes[0], ROWS, dim, terms[0], panel, limits[0], again, dots[0]);
    wrong += memcmp(passed, again, sizeof passed) != 0;
    for (int r = 0; r < ROWS; r++) for (int p = 0; p < lanes; p++) {
        double coded = 0, needed = limits[0][p] + limits[1][p] * terms[r][1] + limits[2][p] * terms[r][2];
        for (int i = 0; i < dim; i++) coded += CODE(codes[r][i]) * CODE(queries[p][i]);
        wrong += (passed[(r * lanes + p) / 8] >> p % 8 & 1) != (coded > needed) || dots[r][p] != (float)coded;
    }
    kernels->compare(dots[0], ROWS, terms[0], limits[0], memset(again, 0, sizeof again));
    wrong += memcmp(passed, again, sizeof passed) != 0;
    kernels->leaders(dots[0], ROWS, terms[0], memset(limits, 0, sizeof limits), 1, leaders);
    for (int r = 0; r < ROWS; r++) for (int p = 0; p < lanes; p++) wrong += dots[r][p] > dots[leaders[p]][p];
    if (dim % GP_LINE == 0) {
        int32_t starts[lanes], pairs[ROWS], products[ROWS + 4];
        for (int p = 0; p < lanes; p++) starts[p] = kernels->pack_one(queries[p], dim);
        for (int i = 0; i < ROWS; i++) pairs[i] = rand() % (ROWS * lanes);
        kernels->pair_products(codes[0], queries[0], starts, dim, pairs, ROWS, products);
        for (int i = 0; i < ROWS; i++) wrong += (float)products[i] != dots[pairs[i] / lanes][pairs[i] % lanes];
    }
    free(codes), free(panel);
}

static void check_codes(const int width) {
    float row[width];
    int8_t codes[ROWS][width];
    int32_t slots[ROWS];
    uint32_t scores[ROWS + 4];
    for (int r = 0; r < ROWS; r++) {
        double clipped = 0;
        for (int i = 0; i < width; i++) row[i] = rand() % 301 - 150, clipped += pow(fmax(fabs(row[i]) - 127, 0), 2);
        expect(kernels->to_bytes(row, width, codes[r]), clipped, 1e-6);
        for (int i = 0; i < width; i++) wrong += codes[r][i] != fmax(fmin(row[i], 127), -127);
        slots[r] = ROWS - 1 - r;
    }
    kernels->code_distances(codes[0], codes[0], width, slots, ROWS, scores);
    for (int r = 0; r < ROWS; r++) {
        double squares = 0;
        for (int i = 0; i < width; i++) squares += pow(fmin(abs(codes[0][i] - codes[slots[r]][i]), 127), 2);
        wrong += scores[r] != squares;
    }
}

int main(void) {
    const gp_kernels *previous = NULL;
    for (size_t i = 0; i < sizeof gp_levels / sizeof *gp_levels; i++) {
        if (!(kernels = gp_levels[i])->runs_here()) continue;
        check_distances(), check_within(), check_projections(previous);
        for (int width = GP_GRAIN; width <= 5 * GP_GRAIN; width += GP_GRAIN) check_codes(width);
        check_sieve(8, 0), check_sieve(DIM, 0), check_sieve(1088, 0), check_sieve(DIM, 1);
        check_sieve(GP_MOST_CODED_DIM, 1);
        printf("%s: %d wrong\n", kernels->name, wrong);
        previous = kernels, wrong = 0;
    }
}
