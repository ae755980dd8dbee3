/* What the Cython modules see of the SIMD kernels: one table of functions for each level. */
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels read bytes and bits as little-endian words");

enum { GP_EUCLIDEAN, GP_COSINE, GP_INNER_PRODUCT, GP_MANHATTAN, GP_METRICS };
enum { GP_F32, GP_F64, GP_F16, GP_U8, GP_I8, GP_TYPES };
enum {
    GP_TILE = 6, GP_PANEL = 16, /* rows and columns of a product: 12 of AVX2's 16 registers */
    GP_WIDEST_PANEL = 32,       /* a level's sieve may take this many queries at once */
    GP_GRAIN = 32,              /* padded rows are a multiple of this many bytes; codes are saved so */
    GP_LINE = 64,               /* a cache line, and the widest vector */
    GP_MOST_LEADERS = 64,       /* bounds the stack, and the sort by insertion */
    GP_MOST_CODED_DIM = 65536,  /* keeps a dot product of bytes within 32 bits */
};

/* Given a row's sum of squares, the power of two that would bring that sum well within float64. */
static inline double gp_rescaling(double squares) { return squares < 0x1p-900 ? 0x1p600 : isinf(squares) ? 0x1p-600 : 1; }

/* A row is about step * code; error is the length of what rounding changed. */
typedef struct { float step, squared_norm, error; } gp_rounding;

/* Euclidean distances come back squared. Cosine expects a query of unit length. */
typedef double (*gp_exact_fn)(const double *query, const void *row, size_t dim);
typedef struct { const char *data; const int64_t *row_of; ptrdiff_t stride; } gp_rows;
static inline const char *gp_row(gp_rows rows, int64_t i) { return rows.data + rows.stride * (rows.row_of ? rows.row_of[i] : i); }
typedef int (*gp_measure_fn)(const double *query, const gp_rows *rows, const int64_t *slots,
                             size_t count, size_t dim, double *out);
typedef float (*gp_fast_fn)(const float *query, const void *row, size_t dim);
typedef float (*gp_shift_fn)(const void *row, double gain, const void *centre, size_t dim, float *out);
typedef void (*gp_project_fn)(const void *rows, size_t count, size_t stride, size_t dim,
                              const void *basis, size_t columns, float *out, size_t out_stride);

typedef struct {
    const char *name;
    int (*runs_here)(void);
    gp_exact_fn exact[GP_METRICS][GP_TYPES];
    gp_measure_fn measure[GP_METRICS][GP_TYPES];
    gp_fast_fn fast[GP_METRICS][GP_TYPES];
    gp_shift_fn shift[GP_TYPES];
    gp_project_fn project, project_shorts, overlap;
    void (*to_shorts)(const float *, size_t, float, int16_t *);
    gp_rounding (*quantize)(const float *, size_t, int, uint8_t *);
    int sieve_panel; /* how many queries `pack` lays out together */
    size_t (*panel_bytes)(size_t);
    void (*pack)(const uint8_t *, size_t, int8_t *);
    void (*sieve)(const uint8_t *, size_t, size_t, const float *, const int8_t *, const float *, uint8_t *, float *);
    int32_t (*pack_one)(uint8_t *, size_t);
    void (*pair_products)(const uint8_t *, const uint8_t *, const int32_t *, size_t, const int32_t *, size_t, int32_t *);
    void (*compare)(const float *, size_t, const float *, const float *, uint8_t *);
    void (*leaders)(const float *, size_t, const float *, const float *, size_t, int32_t *);
    uint64_t (*within)(const double *, const double *, size_t, size_t, double, int);
    float (*to_bytes)(const float *, size_t, int8_t *);
    void (*code_distances)(const int8_t *, const int8_t *, size_t, const int32_t *, size_t, uint32_t *);
} gp_kernels;
