/* The GDOP forecast: the most probable set of satellites, and the MPFNN. See nw_gdop.h. MIT licence.
 * This is a port of the host's models/gdop, which documents each constant. */
#include "nw_gdop_internal.h"

#define MAX_GDOP 20.0f
#define EPSILON 1e-4f
#define SPREAD_SOFTENING 0.02f
#define CROWDING_THRESHOLD 0.6f
#define MIN_HALF_WIDTH 0.002f
#define MIN_SPREAD_FACTOR 0.25f
#define MAX_CN0_DBHZ 100.0f
#define MAX_STEP_S 1e9f

#define MEAN_TIME_CONSTANT_S 40.0f
#define DEVIATION_TIME_CONSTANT_S 500.0f
#define PRIOR_DEVIATION 0.15f
#define PRIOR_DURATION_S 20.0f
#define MAX_FIX_DURATION_S 10.0f
#define MIN_LOG_ABOVE 0.05f
#define DEVIATION_FACTOR_ABOVE 3.0f
#define MAX_HALF_WIDTH 0.55f

/* In a file of release 0.2.0, the test vectors of these outputs are from before widen_interval. */
#define INTERVAL_OUTPUTS (1u << 1 | 1u << 2)

enum { MIN_ID = 1000, MAX_ID = 7999, MAX_NEURON_COUNT = 64, SATELLITE_WIDTH = 5, TEST_SATELLITE_COUNT = 8 };

static void read_fields(nw_reader *reader, nw_value file, nw_model *model)
{
    nw_gdop_fields *fields = &model->as.gdop;
    size_t one = 1, two = 2;
    nw_value mpfnn = nw_find_value(reader, file, "network");
    fields->correction = nw_read_array(reader, mpfnn, "correction", &two, &one);
    fields->interval = nw_read_array(reader, mpfnn, "interval", &two, &two);
    fields->p_above_mask = nw_read_vector(reader, file, "mask_clear", GDOP_MASK_BIN_COUNT);
    if (!nw_find_value(reader, file, "widened_interval"))
        model->obsolete_outputs = INTERVAL_OUTPUTS;
    for (int has_cn0 = 0; has_cn0 < 2; has_cn0++) {
        nw_usage_network *network = &fields->usage_networks[has_cn0];
        nw_value section = nw_find_value(reader, file, has_cn0 ? "with_strengths" : "without_strengths");
        network->input_count = has_cn0 ? GDOP_INPUT_COUNT : GDOP_INPUT_COUNT_WITHOUT_CN0;
        network->neuron_count = 0;
        network->input_weights =
            nw_read_array(reader, section, "input_weights", &network->input_count, &network->neuron_count);
        network->mean = nw_read_vector(reader, section, "mean", network->input_count);
        network->sigma = nw_read_vector(reader, section, "spread", network->input_count);
        network->hidden_gains = nw_read_vector(reader, section, "hidden_gains", network->neuron_count);
        size_t weight_count = network->input_count + network->neuron_count;
        network->weights = nw_read_array(reader, section, "weights", &weight_count, &one);
        nw_require_condition(reader, network->neuron_count <= MAX_NEURON_COUNT &&
                                         network->neuron_count % GDOP_NEURON_GROUP_SIZE == 0);
    }
}

nw_status nw_open_gdop(nw_model *model, const void *file, size_t size)
{
    return nw_open_kind(model, &nw_gdop_driver, file, size);
}

/* ---- One geometry. ---- */

/* The mean of the unit vectors (east, north, up) and their scatter matrix, updated by Welford's method,
 * because sums of raw products lose an ill-conditioned geometry to rounding. The scatter is factored as L D
 * Lᵀ. */
typedef struct {
    float count, mean[3], scatter[3][3];
    float d0, d1, d2, l10, l20, l21;
} sky_geometry;

NOINLINE static void compute_offset_from_mean(const sky_geometry *geometry, const nw_satellite *satellite,
                                              float offset[3])
{
    nw_xy azimuth = nw_to_unit_vector(satellite->azimuth_deg),
          elevation = nw_to_unit_vector(satellite->elevation_deg);
    offset[0] = elevation.x * azimuth.y - geometry->mean[0];
    offset[1] = elevation.x * azimuth.x - geometry->mean[1];
    offset[2] = elevation.y - geometry->mean[2];
}

NOINLINE static void add_satellite(sky_geometry *geometry, const nw_satellite *satellite)
{
    float offset[3], weight = 1.0f / (geometry->count + 1.0f);
    compute_offset_from_mean(geometry, satellite, offset);
    for (int i = 0; i < 3; i++) {
        geometry->mean[i] += weight * offset[i];
        for (int j = 0; j <= i; j++)
            geometry->scatter[i][j] += weight * geometry->count * offset[i] * offset[j];
    }
    geometry->count += 1.0f;
}

/* Solves scatter · q = x, and returns x · q. */
NOINLINE static float solve_scatter(const sky_geometry *geometry, const float x[3], float q[3])
{
    float y1 = x[1] - geometry->l10 * x[0], y2 = x[2] - geometry->l20 * x[0] - geometry->l21 * y1;
    q[2] = y2 / geometry->d2;
    q[1] = y1 / geometry->d1 - geometry->l21 * q[2];
    q[0] = x[0] / geometry->d0 - geometry->l10 * q[1] - geometry->l20 * q[2];
    return x[0] * x[0] / geometry->d0 + y1 * y1 / geometry->d1 + y2 * y2 / geometry->d2;
}

/* Factors the scatter and computes `dops`. Returns false for under 4 satellites or a GDOP over MAX_GDOP. */
static int compute_exact_dops(sky_geometry *geometry, nw_forecast *dops)
{
    geometry->d0 = geometry->scatter[0][0];
    geometry->l10 = geometry->scatter[1][0] / geometry->d0;
    geometry->l20 = geometry->scatter[2][0] / geometry->d0;
    geometry->d1 = geometry->scatter[1][1] - geometry->l10 * geometry->l10 * geometry->d0;
    geometry->l21 = (geometry->scatter[2][1] - geometry->l20 * geometry->l10 * geometry->d0) / geometry->d1;
    geometry->d2 = geometry->scatter[2][2] - geometry->l20 * geometry->l20 * geometry->d0 -
                   geometry->l21 * geometry->l21 * geometry->d1;
    if (!(geometry->count >= 4.0f && geometry->d0 > 0.0f && geometry->d1 > 0.0f && geometry->d2 > 0.0f))
        return 0;
    float q[3], inverse_l20 = geometry->l10 * geometry->l21 - geometry->l20;
    float horizontal = 1.0f / geometry->d0 + (geometry->l10 * geometry->l10 + 1.0f) / geometry->d1 +
                       (inverse_l20 * inverse_l20 + geometry->l21 * geometry->l21) / geometry->d2;
    float vertical = 1.0f / geometry->d2,
          clock = 1.0f / geometry->count + solve_scatter(geometry, geometry->mean, q);
    dops->gdop = sqrt_float(horizontal + vertical + clock);
    dops->pdop = sqrt_float(horizontal + vertical);
    dops->hdop = sqrt_float(horizontal);
    dops->vdop = sqrt_float(vertical);
    dops->tdop = sqrt_float(clock);
    return dops->gdop <= MAX_GDOP;
}

/* Selects each satellite with a probability of 0.5 or more, then the next most probable until there is a
 * fix. */
static int select_most_probable_set(const nw_satellite *satellites, const float *probabilities, size_t count,
                                    uint8_t *is_selected, sky_geometry *geometry, nw_forecast *dops)
{
    geometry->count = 0.0f;
    nw_fill_array(geometry->mean, 3, 0.0f);
    for (int i = 0; i < 3; i++)
        nw_fill_array(geometry->scatter[i], 3, 0.0f);
    for (size_t i = 0; i < count; i++) {
        is_selected[i] = probabilities[i] >= 0.5f;
        if (is_selected[i])
            add_satellite(geometry, &satellites[i]);
    }
    while (!compute_exact_dops(geometry, dops)) {
        size_t next_index = count;
        for (size_t i = 0; i < count; i++)
            if (!is_selected[i] &&
                probabilities[i] > (next_index < count ? probabilities[next_index] : GDOP_EXCLUDED))
                next_index = i;
        if (next_index == count)
            return 0;
        is_selected[next_index] = 1;
        add_satellite(geometry, &satellites[next_index]);
    }
    return 1;
}

/* Returns the rise in log GDOP if a selected `satellite` is removed, or the fall if another is added. At most
 * 1. */
static float compute_log_gdop_change(const sky_geometry *geometry, float gdop, const nw_satellite *satellite,
                                     int is_selected)
{
    float offset[3], q[3];
    compute_offset_from_mean(geometry, satellite, offset);
    float leverage = 1.0f / geometry->count + solve_scatter(geometry, offset, q);
    float q_clock = 1.0f / geometry->count - geometry->mean[0] * q[0] - geometry->mean[1] * q[1] -
                    geometry->mean[2] * q[2];
    float variance_fraction = (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q_clock * q_clock) / (gdop * gdop);
    float factor = is_selected ? 1.0f + variance_fraction / max_float(1.0f - leverage, EPSILON)
                               : 1.0f / max_float(1.0f - variance_fraction / (1.0f + leverage), EPSILON);
    return min_float(0.5f * nw_log(factor), 1.0f);
}

/* ---- The MPFNN. ---- */

enum { FALL, RISE };

/* `expected` and `squares` are the probability-weighted sums of the changes and of their squares. */
static void apply_mpfnn(const nw_gdop_fields *fields, const float expected[2], const float squares[2],
                        nw_forecast *forecast)
{
    float total = expected[RISE] + expected[FALL];
    float effective_change_count = total * total / (squares[RISE] + squares[FALL] + EPSILON * EPSILON);
    float crowding = min_float(max_float(effective_change_count - CROWDING_THRESHOLD, 0.0f), 1.0f);
    float rise_spread = min_float(squares[RISE] / (sqrt_float(squares[RISE]) + SPREAD_SOFTENING), 1.0f);
    float fall_spread = min_float(squares[FALL] / (sqrt_float(squares[FALL]) + SPREAD_SOFTENING), 1.0f);
    const float *w = fields->correction, *v = fields->interval;
    float correction =
        crowding * (w[0] * min_float(expected[RISE], 1.0f) + w[1] * min_float(expected[FALL], 1.0f));
    float below = max_float(v[0] * rise_spread + v[2] * fall_spread, MIN_SPREAD_FACTOR * fall_spread);
    float above = max_float(v[1] * rise_spread + v[3] * fall_spread, MIN_SPREAD_FACTOR * rise_spread);
    float factor = nw_exp(min_float(max_float(correction, -1.0f), 1.0f));
    forecast->gdop *= factor;
    forecast->pdop *= factor;
    forecast->hdop *= factor;
    forecast->vdop *= factor;
    forecast->tdop *= factor;
    forecast->low = forecast->gdop * nw_exp(-below - MIN_HALF_WIDTH);
    forecast->high = forecast->gdop * nw_exp(above + MIN_HALF_WIDTH);
}

static int compute_forecast(const nw_gdop_fields *fields, const nw_satellite *satellites,
                            const float *probabilities, size_t count, nw_forecast *forecast)
{
    sky_geometry geometry;
    uint8_t is_selected[NW_MAX_SATELLITES];
    float expected[2] = {0.0f, 0.0f}, squares[2] = {0.0f, 0.0f};
    if (!nw_is_finite_array(probabilities, count) ||
        !select_most_probable_set(satellites, probabilities, count, is_selected, &geometry, forecast))
        return 0;
    for (size_t i = 0; i < count; i++) {
        float flip_probability = min_float(is_selected[i] ? 1.0f - probabilities[i] : probabilities[i], 0.5f);
        if (flip_probability > 0.0f) {
            float change = compute_log_gdop_change(&geometry, forecast->gdop, &satellites[i], is_selected[i]);
            expected[is_selected[i] ? RISE : FALL] += flip_probability * change;
            squares[is_selected[i] ? RISE : FALL] += flip_probability * change * change;
        }
    }
    apply_mpfnn(fields, expected, squares, forecast);
    return is_finite(forecast->low) && is_finite(forecast->high);
}

/* ---- The interval's calibration by the recent variation of the GDOP. See variation.py. ---- */

static void update_variation(nw_sky *sky, float gdop, float elapsed_s)
{
    if (!(elapsed_s > 0.0f))
        return;
    float duration_s = min_float(elapsed_s, MAX_FIX_DURATION_S), log_gdop = nw_log(gdop);
    sky->fix_duration_s = min_float(sky->fix_duration_s + duration_s, DEVIATION_TIME_CONSTANT_S);
    sky->mean_log_gdop +=
        duration_s / min_float(sky->fix_duration_s, MEAN_TIME_CONSTANT_S) * (log_gdop - sky->mean_log_gdop);
    sky->log_gdop_deviation += duration_s / (sky->fix_duration_s + PRIOR_DURATION_S) *
                               (abs_float(log_gdop - sky->mean_log_gdop) - sky->log_gdop_deviation);
}

static void widen_interval(float deviation, nw_forecast *forecast)
{
    float log_below = min_float(deviation, MAX_HALF_WIDTH);
    float log_above = min_float(MIN_LOG_ABOVE + DEVIATION_FACTOR_ABOVE * deviation, MAX_HALF_WIDTH);
    forecast->low = min_float(forecast->low, forecast->gdop * nw_exp(-log_below));
    forecast->high = max_float(forecast->high, forecast->gdop * nw_exp(log_above));
}

/* ---- The public calls. ---- */

nw_status nw_sky_start(nw_sky *sky, const nw_model *model)
{
    sky->model = model;
    sky->has_history = sky->has_had_fix = 0;
    sky->since_sky_s = sky->since_fix_s = 0.0f;
    sky->fix_duration_s = sky->mean_log_gdop = 0.0f;
    sky->log_gdop_deviation = PRIOR_DEVIATION;
    sky->lowest_used_deg = 90.0f;
    sky->highest_excluded_deg = -90.0f;
    for (nw_satellite_history *history = sky->satellites; history < sky->satellites + NW_MAX_SATELLITES;
         history++) {
        history->id = 0;
        history->tracked_bits = 0;
        history->unlisted_s = history->since_step_s = 0.0f;
    }
    return model->kind == NW_GDOP ? NW_OK : NW_WRONG_KIND;
}

static int is_valid_sky(const nw_satellite *satellites, size_t count)
{
    for (const nw_satellite *satellite = satellites; satellite < satellites + count; satellite++) {
        if (!(satellite->id >= MIN_ID && satellite->id <= MAX_ID &&
              abs_float(satellite->azimuth_deg) <= MAX_ANGLE_DEG &&
              abs_float(satellite->elevation_deg) <= 90.0f && satellite->snr_dbhz >= 0.0f &&
              satellite->snr_dbhz <= MAX_CN0_DBHZ))
            return 0;
        for (const nw_satellite *earlier = satellites; earlier < satellite; earlier++)
            if (earlier->id == satellite->id)
                return 0;
    }
    return 1;
}

static nw_status clear_forecast(nw_forecast *forecast, nw_status status)
{
    forecast->gdop = forecast->low = forecast->high = UNKNOWN;
    forecast->pdop = forecast->hdop = forecast->vdop = forecast->tdop = UNKNOWN;
    return status;
}

nw_status nw_sky_step(nw_sky *sky, float dt_s, const nw_satellite *satellites, size_t count,
                      nw_forecast *forecast)
{
    if (!sky->model || sky->model->kind != NW_GDOP)
        return clear_forecast(forecast, NW_WRONG_KIND);
    if (!(dt_s >= 0.0f && dt_s <= MAX_STEP_S) || count > NW_MAX_SATELLITES ||
        (count && !is_valid_sky(satellites, count)))
        return clear_forecast(forecast, NW_BAD_INPUT);
    sky->since_sky_s += dt_s;
    sky->since_fix_s += dt_s;
    if (!count)
        return clear_forecast(forecast, NW_OUTSIDE_ENVELOPE);

    float probabilities[NW_MAX_SATELLITES];
    int has_fix = 0;
    for (size_t i = 0; i < count; i++) {
        probabilities[i] = satellites[i].used ? 1.0f : GDOP_EXCLUDED;
        has_fix |= satellites[i].used != 0;
    }
    if (!has_fix && sky->has_had_fix)
        nw_compute_usage_probabilities(sky, satellites, count, probabilities);
    float since_fix_s = sky->has_had_fix ? sky->since_fix_s : MAX_FIX_DURATION_S;
    nw_update_histories(sky, satellites, count, has_fix);
    if (!compute_forecast(&sky->model->as.gdop, satellites, probabilities, count, forecast))
        return clear_forecast(forecast, NW_OUTSIDE_ENVELOPE);
    if (has_fix)
        update_variation(sky, forecast->gdop, since_fix_s);
    else
        widen_interval(sky->log_gdop_deviation, forecast);
    return NW_OK;
}

/* ---- The driver. A step is dt_s, then each satellite's id, azimuth, elevation, C/N0 and `used`. ---- */

static nw_status start_from_row(void *state, const nw_model *model, const float *row, size_t width)
{
    (void)row;
    nw_status status = nw_sky_start((nw_sky *)state, model);
    return width ? NW_BAD_INPUT : status;
}

static nw_status process_row(void *state, const float *row, size_t width, float *outputs)
{
    nw_satellite satellites[NW_MAX_SATELLITES];
    nw_forecast forecast;
    size_t count = 0;
    if (width % SATELLITE_WIDTH != 1 || width / SATELLITE_WIDTH > NW_MAX_SATELLITES)
        return NW_BAD_INPUT;
    for (const float *entry = row + 1; entry < row + width; entry += SATELLITE_WIDTH) {
        if (entry[0] == 0.0f) /* padding */
            continue;
        nw_satellite *satellite = &satellites[count++];
        satellite->id = entry[0] >= MIN_ID && entry[0] <= MAX_ID ? (uint16_t)entry[0] : (uint16_t)0;
        satellite->azimuth_deg = entry[1];
        satellite->elevation_deg = entry[2];
        satellite->snr_dbhz = entry[3];
        satellite->used = entry[4] != 0.0f;
    }
    nw_status status = nw_sky_step((nw_sky *)state, row[0], satellites, count, &forecast);
    outputs[0] = forecast.gdop;
    outputs[1] = forecast.low;
    outputs[2] = forecast.high;
    outputs[3] = forecast.pdop;
    outputs[4] = forecast.hdop;
    outputs[5] = forecast.vdop;
    outputs[6] = forecast.tdop;
    return status;
}

nw_status nw_sky_self_test(const nw_model *model, nw_sky *scratch)
{
    float row[1 + SATELLITE_WIDTH * TEST_SATELLITE_COUNT];
    return model->kind == NW_GDOP ? nw_run_tests(model, scratch, row, ARRAY_LENGTH(row)) : NW_WRONG_KIND;
}

static nw_status run_self_test(const nw_model *model)
{
    nw_sky sky;
    return nw_sky_self_test(model, &sky);
}

const nw_driver nw_gdop_driver = {"gdop",         NW_GDOP,     7,    read_fields,
                                  start_from_row, process_row, NULL, run_self_test};
