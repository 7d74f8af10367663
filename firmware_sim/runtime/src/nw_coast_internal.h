/* Declarations shared by the files of the `coast` kind. Private. MIT licence.
 *
 * These files implement the algorithm of models/coasting, with their own names and data layout. */
#ifndef NW_COAST_INTERNAL_H
#define NW_COAST_INTERNAL_H

#include "nw_core.h"
#include "nw_thresholds.h"

/* For code that runs about once per step, where size matters more than speed. */
#define COMPACT OPTIMIZE_SIZE NOINLINE

#ifdef __cplusplus
extern "C" {
#endif

#define SAMPLE_INTERVAL_S 4.75f
#define MAX_GAP_S 20.0f
#define SHORT_TIME_CONSTANT_S 30.0f
#define MAX_ACCELERATION_MPS2 5.0f
#define MAX_VEHICLE_SPEED_MPS 300.0f
#define MIN_MOVING_SPEED_MPS 0.7f
#define REFERENCE_AGE_S 130.0f
#define MAX_INPUT_SPEED_MPS 1e4f
#define FAULT_THRESHOLD_MPS 0.5f
#define FAULT_THRESHOLD_FRACTION 0.3f
#define SPEED_ONLY_ERROR_COEFFICIENT 1.2f
#define FROZEN_TIMEOUT_S 30.0f
#define MAX_AGE_MS 0x80000000u
#define POLE_E7 900000000
#define MAX_LONGITUDE_E7 1800000000
#define INFINITE from_bits(0x7F800000u)

/* The part of an nw_coast that NW_RECEIVER_ONLY keeps. */
#define NW_RECEIVER_STATE_BYTES                                                                              \
    (offsetof(nw_coast, checkpoints) + NW_RECEIVER_CHECKPOINT_COUNT * sizeof(nw_checkpoint))

/* The indices of the model file's array `learned`. */
enum {
    LEARNED_MAX_SPEED,
    LEARNED_PRIOR_WEIGHT,
    LEARNED_LOG_SCALE,
    LEARNED_AIDED_LOG_SCALE,
    LEARNED_STATE_LENGTH
};

enum { LAST_VELOCITY, SPEED, HEADING, HEADING_AND_SPEED };

static inline nw_xy subtract_xy(nw_xy a, nw_xy b) { return make_xy(a.x - b.x, a.y - b.y); }
static inline float compute_dot_product(nw_xy a, nw_xy b) { return a.x * b.x + a.y * b.y; }
static inline int is_within_limit(int32_t value, uint32_t limit)
{
    return (uint32_t)value + limit <= 2 * limit;
}
static inline int is_valid_position(int32_t lat_e7, int32_t lon_e7)
{
    return is_within_limit(lat_e7, POLE_E7) && is_within_limit(lon_e7, MAX_LONGITUDE_E7);
}
/* For a float in memory that is never NaN, an integer comparison takes half the code. */
static inline int is_positive(float x) { return (int32_t)to_bits(x) > 0; }
static inline int is_known(float x) { return x == x; }
static inline int exceeds_magnitude(float x, float limit) { return abs_float(x) > limit; } /* false for NaN */

/* nw_coast_arithmetic.c */
float nw_min(float a, float b); /* both return `b` if either is NaN */
float nw_max(float a, float b);
float nw_clamp_negative(float a);                /* returns 0 for a negative `a`, or NaN */
void nw_update_max(float *maximum, float value); /* ignores a `value` of NaN */
float nw_compute_norm(nw_xy a);
float nw_load_norm(const nw_xy *a); /* the same, in less code for a vector in memory */
float nw_measure_separation(nw_xy a, nw_xy b);
int nw_is_nonzero(const nw_xy *a);
nw_xy nw_multiply(nw_xy a, nw_xy b);
void nw_integrate(nw_xy *sum, nw_xy value, float decay); /* *sum = decay × *sum + value */
void nw_update_mean_xy(nw_xy *mean, nw_xy value, float weight);
float nw_compute_age_s(const nw_coast *coast, uint32_t timestamp_ms);
void nw_zero_memory(void *memory, size_t size);
void nw_copy_memory(void *target, const void *source, size_t size);

/* The first call that needs the members beyond NW_RECEIVER_STATE_BYTES clears them all. */
static inline void nw_clear_optional_state(nw_coast *coast)
{
    if (!(coast->has_signal_state || coast->has_aided_state))
        nw_zero_memory((char *)coast + NW_RECEIVER_STATE_BYTES, sizeof *coast - NW_RECEIVER_STATE_BYTES);
}

/* nw_earth.c */
float nw_compute_phase_deg(nw_xy vector);
nw_xy nw_compute_offset_m(const nw_coordinates *from, const nw_coordinates *to);
float nw_compute_distance_m(const nw_coordinates *from, const nw_coordinates *to);
/* Returns the direction of north at `to`, in a frame in which it is `north` at `from`. */
nw_xy nw_transport_north(nw_xy north, const nw_coordinates *from, const nw_coordinates *to);
void nw_move_position(nw_moving_position *moving, nw_xy displacement_m);

/* nw_coast_path.c */
void nw_update_statistics(nw_velocity_statistics *statistics, nw_xy velocity_mps, float dt_s);
void nw_init_path_state(nw_path_state *state, float speed_mps, nw_xy course);
void nw_advance_path_state(const nw_path_state *last, nw_path_state *state,
                           const nw_sample_interval *interval, float speed_mps, nw_xy course);
float nw_estimate_max_speed_mps(const nw_coast *coast);

/* nw_coast_growth.c */
void nw_read_coast(nw_reader *reader, nw_value file, nw_model *model);
void nw_predict_growth(const nw_coast *coast, int kind, const nw_velocity_statistics *statistics,
                       float log_scale, float *slopes_mps);
float nw_compute_bound_m(const float *slopes_mps, float age_s);
float nw_solve_growth_time_s(const float *slopes_mps, float age_s, float increase_m, float inflation_mps);
void nw_make_unaided_plan(const nw_coast *coast, nw_plan *plan);
void nw_update_trials(const nw_coast *coast, nw_error_scale *scale, float dt_s);
int nw_start_trial(const nw_coast *coast, nw_error_scale *scale, const nw_plan *plan);

/* nw_coast_reckoner.c */
float nw_get_max_speed_mps(const nw_coast *coast); /* 0 until the vehicle has been observed under way */
void nw_learn_fix(nw_coast *coast, const nw_coordinates *position, float radius95_m, float speed_mps,
                  nw_xy course);
void nw_advance_outage(nw_coast *coast); /* to now_ms, starting it if necessary */
void nw_roll_back(nw_coast *coast, float onset_age_s);

/* The instruments' code is called only through this table, so that a program without instruments does not
 * link it. */
typedef struct nw_aiding {
    void (*read_instruments)(nw_coast *coast, float step_s);
    void (*update_calibration)(nw_coast *coast, float dt_s);
    void (*start_outage)(nw_coast *coast);
    void (*start_trial)(nw_coast *coast);
    void (*advance_outage)(nw_coast *coast, float age_s, float base_bound_m);
    /* The checkpoints after `dropped_index` move down by one, and the new one gets `index`. */
    void (*add_checkpoint)(nw_coast *coast, size_t dropped_index, size_t index);
    void (*restore_checkpoint)(nw_coast *coast, size_t index);
    void (*accept_fix)(nw_coast *coast);
} nw_aiding;

/* nw_coast_rows.c. kinds/coast.py documents the rows. */
enum {
    STEP_MS,
    LAT_HUNDREDTHS,
    LAT_REMAINDER_E7,
    LON_HUNDREDTHS,
    LON_REMAINDER_E7,
    FIX_SPEED,
    FIX_COURSE,
    FIX_RADIUS,
    RECEIVER_WIDTH
};
enum { OUTPUT_RADIUS, OUTPUT_NORTH, OUTPUT_EAST, OUTPUT_MODE, RECEIVER_OUTPUT_COUNT };
nw_status nw_coast_start_from_row(void *state, const nw_model *model, const float *row, size_t width);
nw_status nw_coast_step_from_row(nw_coast *coast, const float *row, float *outputs, nw_position *position);
nw_status nw_coast_compute_countdown(const void *state, float limit_m, float *seconds);
nw_status nw_coast_run_self_test(const nw_model *model);

#ifdef __cplusplus
}
#endif

#endif
