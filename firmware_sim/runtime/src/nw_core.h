/* Shared by all kinds of model: arithmetic, the model file reader, and the LSSVM. Private. MIT licence. */
#ifndef NW_CORE_H
#define NW_CORE_H

#include "navwatch.h"

#ifdef __FAST_MATH__
#error "Compile the navwatch runtime without -ffast-math or -Ofast: they remove its checks for NaN."
#endif

#ifdef __GNUC__
#define sqrt_float __builtin_sqrtf
#define abs_float __builtin_fabsf
#define NOINLINE __attribute__((noinline)) /* inlining would add kilobytes of flash */
#else
#include <math.h>
#define sqrt_float sqrtf
#define abs_float fabsf
#define NOINLINE
#endif

/* For code that runs once, at start-up, where size matters more than speed. */
#if defined(__clang__)
#define OPTIMIZE_SIZE __attribute__((minsize))
#elif defined(__GNUC__)
#define OPTIMIZE_SIZE __attribute__((cold))
#else
#define OPTIMIZE_SIZE
#endif

#if defined(__GNUC__) && defined(__ARM_FEATURE_FMA)
#define multiply_add __builtin_fmaf
#else
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))

/* ---- Arithmetic, in nw_maths.c. A C library's sinf alone can be larger than a whole kind. ---- */

#define LOG2_E 1.44269504f
#define RAD_PER_DEG 0.0174532925f
#define MAX_ANGLE_DEG 1e6f
#define UNKNOWN from_bits(0x7FC00000u) /* NaN */

typedef union {
    float value;
    uint32_t bits;
} nw_float_bits;

static inline float from_bits(uint32_t bits)
{
    nw_float_bits word;
    word.bits = bits;
    return word.value;
}

static inline uint32_t to_bits(float value)
{
    nw_float_bits word;
    word.value = value;
    return word.bits;
}

static inline int is_finite(float x) { return (to_bits(x) & 0x7F800000u) != 0x7F800000u; }
static inline float min_float(float a, float b) { return a < b ? a : b; }
static inline float max_float(float a, float b) { return a > b ? a : b; }
static inline int32_t ceil_to_int(float x) { return (int32_t)x + ((float)(int32_t)x < x); }

/* 2 to the power x, for x from -126 to 127. */
static inline float exp2_unchecked(float x)
{
    int32_t exponent = (int32_t)(x + 127.5f);
    float f = x - (float)(exponent - 127);
    float tail = 0.0555032895f + f * (0.00961837347f + f * (0.00133998842f + f * 0.000153707015f));
    return from_bits((uint32_t)exponent << 23) * (1.0f + f * (0.693147206f + f * (0.240226485f + f * tail)));
}

/* For x up to 127. */
static inline float exp2_float(float x) { return x > -126.0f ? exp2_unchecked(x) : x < 0.0f ? 0.0f : x; }

/* Each returns NaN outside its domain. */
float nw_exp(float x);
float nw_log(float x);

/* The cosine as x and the sine as y, for angles within ±MAX_ANGLE_DEG. */
nw_xy nw_to_unit_vector(float angle_deg);

int nw_is_finite_array(const float *x, size_t count);
void nw_fill_array(float *x, size_t count, float value);

/* If `value` is finite, stores it and returns NW_OK. Otherwise stores NaN and returns NW_OUTSIDE_ENVELOPE. */
nw_status nw_store_output(float value, float *output);

/* Horizontal vectors are complex numbers, x + iy. */
static inline nw_xy make_xy(float x, float y)
{
    nw_xy v;
    v.x = x;
    v.y = y;
    return v;
}

static inline nw_xy add_xy(nw_xy a, nw_xy b) { return make_xy(a.x + b.x, a.y + b.y); }
static inline nw_xy scale_xy(nw_xy a, float k) { return make_xy(a.x * k, a.y * k); }
static inline nw_xy multiply_by_i(nw_xy a) { return make_xy(-a.y, a.x); }
static inline nw_xy conjugate_xy(nw_xy a) { return make_xy(a.x, -a.y); }
static inline float compute_norm2(nw_xy a) { return multiply_add(a.x, a.x, a.y * a.y); }

static inline nw_xy add_scaled_xy(nw_xy a, nw_xy b, float k)
{
    return make_xy(multiply_add(b.x, k, a.x), multiply_add(b.y, k, a.y));
}

static inline nw_xy multiply_xy(nw_xy a, nw_xy b)
{
    return add_scaled_xy(scale_xy(b, a.x), multiply_by_i(b), a.y);
}

/* ---- Reading a model file in place, in nw_file.c. ---- */

/* A value is the address of its first byte, or NULL if it is absent. */
typedef const uint8_t *nw_value;

/* `status` keeps the first error, after which each read returns 0 or NULL. Check it before using a result. */
typedef struct {
    const uint8_t *end;
    nw_status status;
} nw_reader;

/* Sets the status to NW_UNSUPPORTED unless `condition` holds. Returns true while the status is NW_OK. */
int nw_require_condition(nw_reader *reader, int condition);

nw_value nw_find_value(const nw_reader *reader, nw_value map, const char *name);
int nw_is_text(const nw_reader *reader, nw_value value, const char *text);
size_t nw_read_uint(nw_reader *reader, nw_value map, const char *name, size_t min_value, size_t max_value);
float nw_read_float(nw_reader *reader, nw_value map, const char *name);

/* Reads a vector if `row_count` is NULL, else a matrix. A count of 0 accepts any length, and is set to the
 * actual one. */
const float *nw_read_array(nw_reader *reader, nw_value map, const char *name, size_t *row_count,
                           size_t *column_count);
const float *nw_read_vector(nw_reader *reader, nw_value map, const char *name, size_t length);
size_t nw_count_axes(const nw_reader *reader, nw_value array);

/* ---- The PCA and the LSSVM, in nw_lssvm.c. ---- */

#define NW_MAX_WIDTH 64 /* inputs, and components */

/* Reads the sections `pca` and `lssvm` of `map`. An `input_count` of 0 accepts any number of inputs. */
void nw_read_lssvm(nw_reader *reader, nw_value map, size_t input_count, nw_lssvm *svm);

/* Centres `inputs` in place. `components` is a buffer of svm->component_count floats. */
float nw_evaluate_lssvm(const nw_lssvm *svm, float *inputs, float *components);

/* ---- The driver interface of a kind. ---- */

#define NW_MAX_OUTPUT_COUNT 8

/* Adapters from flat rows of floats to a kind's public functions, for the self-test and the test firmware.
 * They contain no other logic. `state` is the struct that the public functions take. */
typedef struct nw_driver {
    const char *name;
    nw_kind kind;
    size_t output_count; /* per step */

    /* Fills in the kind's member of model->as. model->format is already set. */
    void (*read_fields)(nw_reader *reader, nw_value file, nw_model *model);

    /* Each returns NW_BAD_INPUT for a row of the wrong width. The outputs start as NaN. */
    nw_status (*start_run)(void *state, const nw_model *model, const float *row, size_t width);
    nw_status (*process_step)(void *state, const float *row, size_t width, float *outputs);

    /* NULL if the kind has no countdown. */
    nw_status (*compute_countdown)(const void *state, float limit_m, float *seconds);

    /* Calls nw_run_tests with a state and a row buffer, both on the stack. */
    nw_status (*run_self_test)(const nw_model *model);
} nw_driver;

extern const nw_driver nw_drift_driver, nw_gdop_driver, nw_screen_driver;

nw_status nw_open_kind(nw_model *model, const nw_driver *driver, const void *file, size_t size);
nw_status nw_run_tests(const nw_model *model, void *state, float *row, size_t row_capacity);

/* Returns the file's section `tests`, or NULL, and initialises `reader`. */
nw_value nw_find_tests(const nw_model *model, nw_reader *reader);

/* Returns whether |output - expected| <= 0.1% of max(|expected|, floor). */
int nw_is_within_tolerance(float output, float expected, float floor);

#ifdef __cplusplus
}
#endif

#endif
