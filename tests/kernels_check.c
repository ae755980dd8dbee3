/* Checks each level's kernels against scalar loops, also where Python cannot run. */
#include "kernels/levels.h"
#include <stdio.h>
#include <stdlib.h>

#ifdef WIDE_BYTES /* All that a new level needs: this one has a tile of its own, and 32-bit sums. */
#define GP_LEVEL wide
#define GP_TARGET
DECLARE_VECTORS(WIDE_BYTES);
enum { AT(sieve_rows) = 12, AT(sieve_vectors) = 1, AT(query_limit) = 127 };
static int AT(runs_here)(void) { return 1; }
INLINE vi AT(short_products)(vi a, vi b) { return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16); }
#include "kernels/portable.h"
typedef vi AT(sums);
INLINE vi AT(add_products)(vi sums, vu a, vu b) {
    return sums + AT(short_products)((vi)(a & 255), (vi)((vs)(b << 8) >> 8)) + AT(short_products)((vi)(a >> 8), (vi)((vs)b >> 8));
}
INLINE vi AT(widen)(vi sums) { return sums; }
INLINE size_t AT(chunk)(size_t dim) { return dim; }
INLINE float AT(longest_in_lane)(size_t chunk) { return INFINITY; }
INLINE float AT(fullest_lane)(vf squares) { return 0; }
#include "kernels/generic.h"
#define gp_levels ((const gp_kernels *[]){&gp_table_wide})
#endif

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

static void check_matrix_kernels(void) {
    static float rows[ROWS][DIM], basis[DIM][GP_PANEL], column[DIM], out[ROWS][GP_PANEL], dots[ROWS][GP_PANEL], minima[ROWS][GP_PANEL];
    static uint8_t codes[ROWS][DIM], queries[GP_PANEL][DIM];
    static int8_t panel[2 * DIM * GP_PANEL];
    float terms[ROWS][3] = {{0}}, limits[3][GP_PANEL] = {{0}};
    uint16_t passed[ROWS], again[ROWS];
    for (int r = 0; r < ROWS; r++) {
        for (int i = 0; i < DIM; i++) rows[r][i] = rand() % 201 - 100;
        gp_rounding rounded = kernels->quantize(rows[r], DIM, 0, codes[r]);
        for (int i = 0; i < DIM; i++) wrong += fabs((codes[r][i] - 128) - rows[r][i] / rounded.step) > 0.501;
        terms[r][0] = 1;
    }
    for (int p = 0; p < GP_PANEL; p++) {
        for (int i = 0; i < DIM; i++) column[i] = basis[i][p] = rand() % 201 - 100;
        kernels->quantize(column, DIM, 1, queries[p]);
        limits[0][p] = 0.5;
    }
    kernels->pack(queries[0], DIM, panel);
    kernels->project(rows[0], ROWS, DIM, DIM, basis[0], GP_PANEL, out[0], GP_PANEL);
    kernels->overlap(rows[0], ROWS, DIM, DIM, basis[0], GP_PANEL, minima[0], GP_PANEL);
    kernels->sieve(codes[0], ROWS, DIM, terms[0], panel, limits[0], passed, NULL);
    kernels->sieve(codes[0], ROWS, DIM, terms[0], panel, limits[0], NULL, dots[0]);
    for (int r = 0; r < ROWS; r++) for (int p = 0; p < GP_PANEL; p++) {
        double product = 0, overlap = 0, coded = 0;
        for (int i = 0; i < DIM; i++)
            product += rows[r][i] * basis[i][p], overlap += fmin(rows[r][i], basis[i][p]), coded += (codes[r][i] - 128) * (queries[p][i] - 128);
        expect(out[r][p], product, 1e-6), expect(minima[r][p], overlap, 1e-6);
        wrong += (passed[r] >> p & 1) != (coded > 0.5) || dots[r][p] != coded;
    }
    int32_t leaders[GP_PANEL];
    kernels->compare(dots[0], ROWS, terms[0], limits[0], again);
    wrong += memcmp(passed, again, sizeof passed) != 0;
    kernels->leaders(dots[0], ROWS, terms[0], limits[0], 1, leaders);
    for (int r = 0; r < ROWS; r++) for (int p = 0; p < GP_PANEL; p++) wrong += dots[r][p] > dots[leaders[p]][p];
}

static void check_code_kernels(void) {
    enum { WIDTH = 96 };
    static float row[WIDTH], out[GP_PANEL];
    static int16_t shorts[WIDTH], basis[WIDTH / 2][GP_PANEL][2];
    static int8_t codes[ROWS][WIDTH];
    int32_t slots[ROWS];
    uint32_t scores[ROWS + 4];
    for (int r = 0; r < ROWS; r++) {
        double clipped = 0;
        for (int i = 0; i < WIDTH; i++) row[i] = rand() % 301 - 150, clipped += pow(fmax(fabs(row[i]) - 127, 0), 2);
        expect(kernels->to_bytes(row, WIDTH, codes[r]), clipped, 1e-6);
        for (int i = 0; i < WIDTH; i++) wrong += codes[r][i] != fmax(fmin(row[i], 127), -127);
        slots[r] = ROWS - 1 - r;
    }
    kernels->code_distances(codes[0], codes[0], WIDTH, slots, ROWS, scores);
    for (int r = 0; r < ROWS; r++) {
        double squares = 0;
        for (int i = 0; i < WIDTH; i++) squares += pow(fmin(abs(codes[0][i] - codes[slots[r]][i]), 127), 2);
        wrong += scores[r] != squares;
    }
    double products[GP_PANEL] = {0};
    for (int i = 0; i < WIDTH; i++) for (int p = 0; p < GP_PANEL; p++)
        products[p] += 3 * row[i] * (basis[i / 2][p][i % 2] = rand() % 2001 - 1000);
    kernels->to_shorts(row, WIDTH, 3, shorts);
    kernels->project_shorts(shorts, 1, WIDTH / 2, WIDTH / 2, basis, GP_PANEL, out, GP_PANEL);
    for (int p = 0; p < GP_PANEL; p++) expect(out[p], products[p], 1e-6);
}

int main(void) {
    for (size_t i = 0; i < sizeof gp_levels / sizeof *gp_levels; i++) {
        if (!(kernels = gp_levels[i])->runs_here()) continue;
        check_code_kernels(), check_distances(), check_matrix_kernels(), check_within();
        printf("%s: %d wrong\n", kernels->name, wrong);
    }
}
