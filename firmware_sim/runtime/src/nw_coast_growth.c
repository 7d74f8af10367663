/* The PP-LSSVM and the error growth curve. See models/coasting. MIT licence. */
#include "nw_coast_internal.h"

/* The features are ordered so that each count is also the end index of its group. */
enum { SPEED_FEATURE_COUNT = 4, LOG_FEATURE_COUNT = 12, FEATURE_COUNT = 14 };
enum {
    COMPONENT_COUNT = 6,
    VECTOR_COUNT = FEATURE_COUNT,
    TERM_COUNT = VECTOR_COUNT + FEATURE_COUNT,
    REFERENCE_KNOT_INDEX = 5
};
static const float KNOTS_S[NW_COAST_AGE_COUNT + 1] = {0, 3, 10, 25, 60, 130, 280, 600, 1200};

/* In a file of release 0.2.0, this many test vectors follow a jump, and hold the outputs of its jump gate. */
#define JUMP_GATE_TEST_COUNT 5

#define VARIABILITY_OFFSET_MPS 0.02f
#define SPEED_OFFSET_MPS 0.3f
#define LOG_2 0.693147181f
#define HISTORY_OFFSET_S 10.0f
#define MAX_LOG_RATE 8.0f

#define URBAN_SPEED_MPS 15.0f
#define DEPARTURE_SPEED_FRACTION 0.75f
#define DEPARTURE_ACCELERATION_MPS2 4.0f
#define MAX_REST_SPEED_MPS 0.6f
#define MIN_SLOPE_FRACTION 0.5f
#define MIN_SLOPE_MPS 0.01f
#define TENTATIVE_HISTORY_S 20.0f
#define AIDED_TAIL_FRACTION 0.35f

#define TARGET_MISS_RATE 0.03f
#define LEARNING_RATE 0.09f
#define MIN_LOG_SCALE -0.3f
#define MAX_LOG_SCALE 1.2f

COMPACT void nw_read_coast(nw_reader *reader, nw_value file, nw_model *model)
{
    static const nw_thresholds defaults = NW_DEFAULT_THRESHOLDS;
    nw_coast_fields *fields = &model->as.coast;
    nw_value pca = nw_find_value(reader, file, "pca"), lssvm = nw_find_value(reader, file, "lssvm");
    size_t feature_count = FEATURE_COUNT, component_count = COMPONENT_COUNT, age_count = NW_COAST_AGE_COUNT;
    size_t vector_count = VECTOR_COUNT, term_count = TERM_COUNT + 1;
    fields->mean = nw_read_vector(reader, pca, "mean", FEATURE_COUNT);
    fields->projection = nw_read_array(reader, pca, "projection", &component_count, &feature_count);
    fields->vectors = nw_read_array(reader, lssvm, "vectors", &vector_count, &component_count);
    fields->weights = nw_read_array(reader, lssvm, "weights", &age_count, &term_count);
    fields->scale = nw_read_float(reader, lssvm, "scale");
    fields->learned_state = nw_read_vector(reader, file, "learned", LEARNED_STATE_LENGTH);
    fields->thresholds = &defaults;
    if (nw_find_value(reader, file, "thresholds"))
        fields->thresholds = (const nw_thresholds *)(const void *)nw_read_vector(
            reader, file, "thresholds", sizeof(nw_thresholds) / sizeof(float));
    else
        model->obsolete_test_count = JUMP_GATE_TEST_COUNT;
    nw_require_condition(reader, is_positive(fields->scale));
}

/* Returns sum + a · b over 14 terms (FEATURE_COUNT or VECTOR_COUNT). It dominates the run time, so each
 * half is unrolled. */
COMPACT static float add_dot_product(const float *a, const float *b, float sum)
{
    const float *end = a + FEATURE_COUNT;
    for (; a != end; a += FEATURE_COUNT / 2, b += FEATURE_COUNT / 2) {
#define ADD_TERM(i) sum = multiply_add(a[i], b[i], sum)
        ADD_TERM(0), ADD_TERM(1), ADD_TERM(2), ADD_TERM(3), ADD_TERM(4), ADD_TERM(5), ADD_TERM(6);
#undef ADD_TERM
    }
    return sum;
}

static inline float add_square(float sum, float x) { return multiply_add(x, x, sum); }

/* Fills `terms` with the kernel's value for each support vector, then the centred inputs. */
OPTIMIZE_SIZE static void compute_terms(const nw_coast *coast, int kind,
                                        const nw_velocity_statistics *statistics, float *terms)
{
    const nw_coast_fields *fields = &coast->model->as.coast;
    const nw_path_state *state = &coast->latest;
    float *const inputs = terms + VECTOR_COUNT, *next = inputs, z[COMPONENT_COUNT];
    *next++ = state->speed_mps;
    *next++ = state->mean_speed_mps;
    *next++ = nw_estimate_max_speed_mps(coast);
    *next++ = kind == HEADING_AND_SPEED ? 0.0f : state->uncertainty_mps;
    *next++ = statistics->deviation_mps;
    *next++ = statistics->short_deviation_mps;
    *next++ = statistics->medium_deviation_mps;
    *next++ = statistics->trend_mps;
    *next++ = statistics->medium_trend_mps;
    *next++ = statistics->long_trend_mps;
    *next++ = statistics->rms_trend_mps;
    *next++ = statistics->history_s + (HISTORY_OFFSET_S - VARIABILITY_OFFSET_MPS);
    *next++ = kind == HEADING ? LOG_2 : 0.0f;
    *next = kind == HEADING_AND_SPEED ? LOG_2 : 0.0f;
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        inputs[i] =
            (i < LOG_FEATURE_COUNT
                 ? nw_log(inputs[i] + (i < SPEED_FEATURE_COUNT ? SPEED_OFFSET_MPS : VARIABILITY_OFFSET_MPS))
                 : inputs[i]) -
            fields->mean[i];
    for (size_t i = 0; i < COMPONENT_COUNT; i++)
        z[i] = add_dot_product(fields->projection + i * FEATURE_COUNT, inputs, 0.0f);
    for (const float *v = fields->vectors; terms < inputs; v += COMPONENT_COUNT) {
        float square = add_square(add_square(add_square(0.0f, z[0] - v[0]), z[1] - v[1]), z[2] - v[2]);
        square = add_square(add_square(add_square(square, z[3] - v[3]), z[4] - v[4]), z[5] - v[5]);
        *terms++ = nw_exp(-square / fields->scale);
    }
}

COMPACT void nw_predict_growth(const nw_coast *coast, int kind, const nw_velocity_statistics *statistics,
                               float log_scale, float *slopes_mps)
{
    const nw_coast_fields *fields = &coast->model->as.coast;
    const nw_path_state *state = &coast->latest;
    float terms[TERM_COUNT];
    compute_terms(coast, kind, statistics, terms);
    float max_speed_mps = nw_estimate_max_speed_mps(coast), departure_mps = 0.0f, last_m = 0.0f;
    if (kind != HEADING_AND_SPEED && is_positive(coast->assumed_max_speed_mps))
        departure_mps =
            nw_max(DEPARTURE_SPEED_FRACTION * max_speed_mps, nw_min(max_speed_mps, URBAN_SPEED_MPS)) *
            nw_min(1.0f, 2.0f - state->speed_mps / MAX_REST_SPEED_MPS);
    float min_slope_mps =
        nw_max(state->sample_index < 2 ? state->uncertainty_mps + state->speed_mps : 0.0f, MIN_SLOPE_MPS);
    if (kind != HEADING_AND_SPEED)
        min_slope_mps = nw_max(min_slope_mps, state->speed_mps * TENTATIVE_HISTORY_S /
                                                  (TENTATIVE_HISTORY_S + statistics->history_s));
    for (size_t i = 0; i < NW_COAST_AGE_COUNT; i++) {
        float age_s = KNOTS_S[i + 1], span_s = age_s - KNOTS_S[i];
        const float *weights = fields->weights + i * (TERM_COUNT + 1);
        float log_rate = add_dot_product(weights + VECTOR_COUNT, terms + VECTOR_COUNT,
                                         add_dot_product(weights, terms, weights[TERM_COUNT]));
        log_rate = nw_min(MAX_LOG_RATE, log_rate);
        float rate_mps = nw_exp(log_rate + log_scale);
        rate_mps = nw_max(nw_min(departure_mps, DEPARTURE_ACCELERATION_MPS2 * age_s / 2), rate_mps);
        slopes_mps[i] = nw_max(nw_max(min_slope_mps, MIN_SLOPE_FRACTION * rate_mps),
                               (rate_mps * age_s - last_m) / span_s);
        last_m += slopes_mps[i] * span_s;
    }
    float tail_mps =
        (state->speed_mps + max_speed_mps) * (kind == HEADING_AND_SPEED ? AIDED_TAIL_FRACTION : 1.0f);
    slopes_mps[NW_COAST_AGE_COUNT] = nw_max(tail_mps, slopes_mps[NW_COAST_AGE_COUNT - 1]);
}

COMPACT float nw_compute_bound_m(const float *slopes_mps, float age_s)
{
    float bound_m = 0.0f;
    size_t i = 0;
    for (; i < NW_COAST_AGE_COUNT && age_s > KNOTS_S[i + 1]; i++)
        bound_m = multiply_add(slopes_mps[i], KNOTS_S[i + 1] - KNOTS_S[i], bound_m);
    return multiply_add(slopes_mps[i], age_s - KNOTS_S[i], bound_m);
}

/* Returns the time for the bound to grow by `increase_m` from `age_s`. Bisects, because the bound is
 * monotonic. */
COMPACT float nw_solve_growth_time_s(const float *slopes_mps, float age_s, float increase_m,
                                     float inflation_mps)
{
    float seconds = 0.0f, target_m = nw_compute_bound_m(slopes_mps, age_s) + increase_m;
    for (float step_s = 2048.0f; step_s > 1e-3f && increase_m > 0.0f; step_s /= 2)
        if (nw_compute_bound_m(slopes_mps, age_s + seconds + step_s) + inflation_mps * (seconds + step_s) <=
            target_m)
            seconds += step_s;
    return nw_min(seconds, NW_HORIZON_S);
}

COMPACT void nw_make_unaided_plan(const nw_coast *coast, nw_plan *plan)
{
    nw_zero_memory(plan, sizeof *plan);
    plan->rule.bias_mps = coast->latest.velocity_mps;
    nw_predict_growth(coast, LAST_VELOCITY, &coast->latest.statistics, coast->scale.log_scale,
                      plan->unaided_slopes_mps);
    nw_copy_memory(plan->rule_slopes_mps, plan->unaided_slopes_mps, sizeof plan->rule_slopes_mps);
}

/* Advances the trials by one sample, and scores those that have reached REFERENCE_AGE_S. A free slot has
 * bound_m == 0. */
COMPACT void nw_update_trials(const nw_coast *coast, nw_error_scale *scale, float dt_s)
{
    for (nw_trial *trial = scale->trials; trial < scale->trials + NW_COAST_TRIAL_COUNT; trial++) {
        trial->error_m = add_scaled_xy(add_xy(trial->error_m, coast->sample_interval.displacement_m),
                                       trial->bias_mps, -dt_s);
        float overdue_s = nw_compute_age_s(coast, trial->start_ms) - REFERENCE_AGE_S;
        if (is_positive(trial->bound_m) && overdue_s >= 0.0f) {
            int missed = nw_load_norm(&trial->error_m) > trial->bound_m + trial->slope_mps * overdue_s;
            scale->log_scale +=
                missed ? LEARNING_RATE * (1.0f - TARGET_MISS_RATE) : -LEARNING_RATE * TARGET_MISS_RATE;
            trial->bound_m = 0.0f;
        }
    }
    scale->log_scale = nw_min(nw_max(scale->log_scale, MIN_LOG_SCALE), MAX_LOG_SCALE);
}

/* Returns the trial's index, or -1 if no slot is free. */
COMPACT int nw_start_trial(const nw_coast *coast, nw_error_scale *scale, const nw_plan *plan)
{
    nw_trial *trial = scale->trials;
    while (is_positive(trial->bound_m))
        if (++trial == scale->trials + NW_COAST_TRIAL_COUNT)
            return -1;
    trial->bias_mps = plan->rule.bias_mps;
    trial->error_m = make_xy(0.0f, 0.0f);
    trial->bound_m = nw_compute_bound_m(plan->rule_slopes_mps, REFERENCE_AGE_S);
    trial->slope_mps = plan->rule_slopes_mps[REFERENCE_KNOT_INDEX];
    trial->start_ms = coast->now_ms;
    return (int)(trial - scale->trials);
}
