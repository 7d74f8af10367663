/* Each satellite's history, and the probability that the receiver uses it. MIT licence.
 * This is a port of the host's models/gdop/usage, which documents each constant. */
#include "nw_gdop_internal.h"

#define SHORT_TIME_CONSTANT_S 30.0f
#define LONG_TIME_CONSTANT_S 500.0f
#define UNLISTED_TIMEOUT_S 900.0f
#define INITIAL_SPAN_S 10.0f
#define MAX_SPAN_S 90.0f
#define PEAK_DECAY_DB_S (1.0f / 600.0f)

#define MIN_ELEVATION_DEG (-1.0f)
#define BIN_WIDTH_DEG 0.25f
#define MAX_MASK_DEG 16.0f
#define MIN_STRONG_CN0_DBHZ 25.0f
#define P_ABOVE_MASK_AT_LOWEST_USED 0.6f
#define MAX_TREND_ELEVATION_DEG 20.0f
#define MIN_P_ABOVE_MASK 0.005f
#define DEFAULT_ELEVATION_STEP_INTERVAL_S 200.0f
#define MAX_ELEVATION_STEP_INTERVAL_S 400.0f
#define LISTING_LAG_S 15.0f

#define SHORT_PRIOR 0.05f
#define LONG_PRIOR 0.003f
#define SATURATION_USE_FRACTION 0.02f
#define SATURATION_SYSTEM_USE_FRACTION 0.5f
#define PRIOR_USAGE_VARIANCE 0.03f
#define MAX_AGE_S 3600.0f
#define REFERENCE_AGE_S 90.0f
#define MAX_ELEVATION_DEG 40.0f
#define MIN_EPHEMERIS_CN0_DBHZ 23.0f
#define EPHEMERIS_TRANSITION_DB 4.0f

enum { SBAS = 7, SYSTEM_COUNT = 8, SHORT_LAG_S = 3, LONG_LAG_S = 7 };

/* ---- The history. ---- */

static nw_satellite_history *find_history(nw_sky *sky, uint16_t id)
{
    for (nw_satellite_history *history = sky->satellites; history < sky->satellites + NW_MAX_SATELLITES;
         history++)
        if (history->id == id)
            return history;
    return NULL;
}

NOINLINE static void init_history(nw_satellite_history *history, uint16_t id)
{
    history->id = id;
    history->tracked_bits = 0;
    history->is_used = history->is_low = history->is_listed = 0;
    history->unlisted_s = history->mean_dbhz = history->peak_dbhz = history->p_eligible = history->fix_dbhz =
        0.0f;
    history->used_fraction_short = history->eligible_fraction_short = 0.0f;
    history->used_fraction_long = history->eligible_fraction_long = history->tracked_fraction_long = 0.0f;
}

/* Returns a free entry, or else that of the satellite that has been unlisted for longest. */
static nw_satellite_history *allocate_history(nw_sky *sky)
{
    nw_satellite_history *oldest = find_history(sky, 0);
    if (oldest)
        return oldest;
    for (nw_satellite_history *history = sky->satellites; history < sky->satellites + NW_MAX_SATELLITES;
         history++)
        if (!history->is_listed && (!oldest || history->unlisted_s > oldest->unlisted_s))
            oldest = history;
    return oldest;
}

static float compute_step_deg(const nw_satellite_history *history, float listed_deg)
{
    return min_float(max_float(listed_deg - history->listed_deg, -1.0f), 1.0f);
}

/* Returns the host's mask at `bin`, clamped between highest_excluded_deg and lowest_used_deg. */
static float compute_bin_p_above_mask(const nw_sky *sky, int bin)
{
    float bin_deg = MIN_ELEVATION_DEG + BIN_WIDTH_DEG * (float)bin;
    float p_above_mask =
        min_float(sky->model->as.gdop.p_above_mask[bin], bin_deg - sky->highest_excluded_deg);
    return max_float(max_float(p_above_mask, 0.0f),
                     min_float(bin_deg - sky->lowest_used_deg + P_ABOVE_MASK_AT_LOWEST_USED, 1.0f));
}

static void update_mask_bounds(nw_sky *sky, const nw_satellite *satellites, size_t count)
{
    for (const nw_satellite *satellite = satellites; satellite < satellites + count; satellite++)
        if (satellite->used && satellite->id / 1000 != SBAS)
            sky->lowest_used_deg = min_float(sky->lowest_used_deg, satellite->elevation_deg);
    if (sky->highest_excluded_deg > sky->lowest_used_deg) /* the mask did not exclude it */
        sky->highest_excluded_deg = -90.0f;
    for (const nw_satellite *satellite = satellites; satellite < satellites + count; satellite++)
        if (!satellite->used && satellite->id / 1000 != SBAS && satellite->snr_dbhz >= MIN_STRONG_CN0_DBHZ &&
            satellite->elevation_deg <= min_float(sky->lowest_used_deg, MAX_MASK_DEG - 1.0f))
            sky->highest_excluded_deg = max_float(sky->highest_excluded_deg, satellite->elevation_deg);
}

/* Returns the probability of being above the mask. `elapsed_s` is the time since `history` was updated. */
NOINLINE static float compute_p_above_mask(const nw_sky *sky, const nw_satellite_history *history,
                                           float listed_deg, float elapsed_s)
{
    float elevation_deg = listed_deg;
    if (history->is_low && listed_deg != history->listed_deg)
        elevation_deg -= 0.5f * compute_step_deg(history, listed_deg);
    else if (history->is_low)
        elevation_deg +=
            (min_float((history->since_step_s + elapsed_s + LISTING_LAG_S) / history->step_interval_s,
                       0.95f) -
             0.5f) *
            history->step_deg;
    if (elevation_deg > MAX_MASK_DEG)
        return 1.0f;
    float fractional_bin = max_float((elevation_deg - MIN_ELEVATION_DEG) / BIN_WIDTH_DEG, 0.0f);
    float below = compute_bin_p_above_mask(sky, (int)fractional_bin),
          above = compute_bin_p_above_mask(sky, (int)fractional_bin + 1);
    return below + (fractional_bin - (float)(int)fractional_bin) * (above - below);
}

/* Bit n of the result is set if it was tracked n seconds ago. The last step's bit is held since then. */
static unsigned shift_tracked_bits(const nw_sky *sky, const nw_satellite_history *history)
{
    int seconds = (int)min_float(max_float(sky->since_sky_s + 0.5f, 1.0f), LONG_LAG_S);
    return (unsigned)history->tracked_bits << seconds | (history->tracked_bits & 1u) * ((1u << seconds) - 2u);
}

static void update_elevation_trend(nw_satellite_history *history, float listed_deg, float span_s)
{
    if (listed_deg <= MAX_TREND_ELEVATION_DEG && !history->is_low) {
        history->step_deg = history->since_step_s = 0.0f;
        history->step_interval_s = DEFAULT_ELEVATION_STEP_INTERVAL_S;
    } else if (listed_deg <= MAX_TREND_ELEVATION_DEG && listed_deg != history->listed_deg) {
        float step_interval_s =
            min_float(max_float(history->since_step_s - span_s / 2, 1.0f), MAX_ELEVATION_STEP_INTERVAL_S);
        history->step_interval_s =
            history->step_deg != 0.0f ? step_interval_s : DEFAULT_ELEVATION_STEP_INTERVAL_S;
        history->step_deg = compute_step_deg(history, listed_deg);
        history->since_step_s = span_s / 2;
    }
    history->listed_deg = listed_deg;
    history->is_low = listed_deg <= MAX_TREND_ELEVATION_DEG;
}

/* Returns 1 − exp(−x), from the Taylor series for x < 0.1 to avoid cancellation. */
NOINLINE static float compute_smoothing_gain(float x)
{
    return x < 0.1f ? x * (1.0f - x / 2 * (1.0f - x / 3 * (1.0f - x / 4))) : 1.0f - nw_exp(-x);
}

static void update_usage(const nw_sky *sky, nw_satellite_history *history, const nw_satellite *satellite,
                         float short_gain, float long_gain)
{
    float usage = satellite->used ? 1.0f : 0.0f;
    history->is_used = satellite->used != 0;
    history->p_eligible =
        satellite->used ? 1.0f : compute_p_above_mask(sky, history, satellite->elevation_deg, 0.0f);
    history->fix_dbhz = history->mean_dbhz;
    history->used_fraction_short += short_gain * (usage - history->used_fraction_short);
    history->eligible_fraction_short += short_gain * (history->p_eligible - history->eligible_fraction_short);
    history->used_fraction_long += long_gain * (usage - history->used_fraction_long);
    history->eligible_fraction_long += long_gain * (history->p_eligible - history->eligible_fraction_long);
    history->tracked_fraction_long +=
        long_gain *
        ((satellite->used || satellite->snr_dbhz > 0.0f ? history->p_eligible : 0.0f) -
         history->tracked_fraction_long);
}

/* Advances each history by since_sky_s, sets is_listed, and frees entries unlisted for UNLISTED_TIMEOUT_S. */
static void age_histories(nw_sky *sky, const nw_satellite *satellites, size_t count)
{
    for (nw_satellite_history *history = sky->satellites; history < sky->satellites + NW_MAX_SATELLITES;
         history++) {
        history->is_listed = 0;
        for (size_t i = 0; history->id && i < count && !history->is_listed; i++)
            history->is_listed = satellites[i].id == history->id;
        history->tracked_bits = (uint8_t)shift_tracked_bits(sky, history);
        history->unlisted_s = history->is_listed ? 0.0f : history->unlisted_s + sky->since_sky_s;
        history->since_step_s += sky->since_sky_s;
        if (history->unlisted_s >= UNLISTED_TIMEOUT_S)
            history->id = 0;
    }
}

void nw_update_histories(nw_sky *sky, const nw_satellite *satellites, size_t count, int has_fix)
{
    float span_s = sky->has_history ? min_float(sky->since_sky_s, MAX_SPAN_S) : INITIAL_SPAN_S;
    float fix_span_s = sky->has_had_fix ? min_float(sky->since_fix_s, MAX_SPAN_S) : INITIAL_SPAN_S;
    float short_gain = compute_smoothing_gain(fix_span_s / SHORT_TIME_CONSTANT_S),
          long_gain = compute_smoothing_gain(fix_span_s / LONG_TIME_CONSTANT_S);
    int any_tracked = 0;
    for (size_t i = 0; i < count; i++)
        any_tracked |= satellites[i].snr_dbhz > 0.0f;
    float signal_gain = any_tracked ? compute_smoothing_gain(span_s / SHORT_TIME_CONSTANT_S) : 0.0f;

    age_histories(sky, satellites, count);
    for (const nw_satellite *satellite = satellites; satellite < satellites + count; satellite++) {
        nw_satellite_history *history = find_history(sky, satellite->id);
        if (!history) {
            init_history(history = allocate_history(sky), satellite->id);
            history->is_listed = 1;
            history->mean_dbhz = satellite->snr_dbhz;
        }
        history->tracked_bits = (uint8_t)(history->tracked_bits | (satellite->snr_dbhz > 0.0f));
        history->mean_dbhz += signal_gain * (satellite->snr_dbhz - history->mean_dbhz);
        history->peak_dbhz = max_float(history->peak_dbhz - span_s * PEAK_DECAY_DB_S, history->mean_dbhz);
        update_elevation_trend(history, satellite->elevation_deg, span_s);
        if (has_fix)
            update_usage(sky, history, satellite, short_gain, long_gain);
    }
    sky->has_history = 1;
    sky->since_sky_s = 0.0f;
    if (has_fix) {
        update_mask_bounds(sky, satellites, count);
        sky->has_had_fix = 1;
        sky->since_fix_s = 0.0f;
    }
}

/* ---- The usage probabilities. ---- */

NOINLINE static float compute_logistic(float log_odds)
{
    return 1.0f / (1.0f + exp2_float(min_float(-LOG2_E * log_odds, 100.0f)));
}

static float compute_tanh(float x) { return 2.0f * compute_logistic(2.0f * x) - 1.0f; }

NOINLINE static float compute_log_odds(float successes, float trials, float prior)
{
    return nw_log((successes + prior) / (trials - successes + prior));
}

/* Returns the probability of use for a satellite above the mask. Standardises `inputs` in place. */
static float evaluate_usage_network(const nw_usage_network *network, float *inputs)
{
    float sum = 0.0f;
    for (size_t i = 0; i < network->input_count; i++) {
        inputs[i] = (inputs[i] - network->mean[i]) / network->sigma[i];
        sum += network->weights[i] * inputs[i];
    }
    /* Four neurons at a time share each input's load and the loop's overhead. */
    for (size_t j = 0; j < network->neuron_count; j += GDOP_NEURON_GROUP_SIZE) {
        float a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f;
        for (size_t i = 0; i < network->input_count; i++) {
            const float *row = network->input_weights + i * network->neuron_count + j;
            a = multiply_add(inputs[i], row[0], a);
            b = multiply_add(inputs[i], row[1], b);
            c = multiply_add(inputs[i], row[2], c);
            d = multiply_add(inputs[i], row[3], d);
        }
        const float group[GDOP_NEURON_GROUP_SIZE] = {a, b, c, d},
                    *weights = network->weights + network->input_count + j;
        for (size_t k = 0; k < GDOP_NEURON_GROUP_SIZE; k++)
            sum += weights[k] * network->hidden_gains[j + k] * compute_tanh(group[k]);
    }
    return compute_logistic(sum);
}

/* Fills in `system_usage`, from 0 to 1 for each system. Returns the log of the mean variance of usage. */
static float compute_usage_statistics(const nw_sky *sky, float system_usage[SYSTEM_COUNT])
{
    float tracked[SYSTEM_COUNT], variance = PRIOR_USAGE_VARIANCE / 2, eligible_sum = 0.5f;
    nw_fill_array(system_usage, SYSTEM_COUNT, 0.0f);
    nw_fill_array(tracked, SYSTEM_COUNT, LONG_PRIOR);
    for (const nw_satellite_history *history = sky->satellites; history < sky->satellites + NW_MAX_SATELLITES;
         history++)
        if (history->id && history->eligible_fraction_long > 0.0f) {
            system_usage[history->id / 1000] += history->used_fraction_long;
            tracked[history->id / 1000] += history->tracked_fraction_long;
            variance += history->used_fraction_long *
                        (1.0f - history->used_fraction_long / history->eligible_fraction_long);
            eligible_sum += history->eligible_fraction_long;
        }
    for (int system = 0; system < SYSTEM_COUNT; system++)
        system_usage[system] =
            min_float(system_usage[system] / tracked[system] / SATURATION_SYSTEM_USE_FRACTION, 1.0f);
    return nw_log(variance / eligible_sum);
}

void nw_compute_usage_probabilities(nw_sky *sky, const nw_satellite *satellites, size_t count,
                                    float *probabilities)
{
    float system_usage[SYSTEM_COUNT], log_usage_variance = compute_usage_statistics(sky, system_usage);
    float log_fix_age = nw_log((min_float(sky->since_fix_s, MAX_AGE_S) + 5.0f) / REFERENCE_AGE_S);
    size_t tracked_count = 0;
    for (size_t i = 0; i < count; i++)
        tracked_count += satellites[i].snr_dbhz > 0.0f;
    nw_satellite_history empty_history;
    init_history(&empty_history, 0);

    for (size_t i = 0; i < count; i++) {
        const nw_satellite *satellite = &satellites[i];
        const nw_satellite_history *stored = find_history(sky, satellite->id),
                                   *history = stored ? stored : &empty_history;
        float p_above_mask = compute_p_above_mask(sky, history, satellite->elevation_deg, sky->since_sky_s);
        float inputs[GDOP_INPUT_COUNT] = {
            1.0f,
            satellite->id / 1000 == SBAS ? 1.0f : 0.0f,
            history->is_used ? 0.0f : history->p_eligible,
            compute_log_odds(history->used_fraction_short, history->eligible_fraction_short, SHORT_PRIOR),
            compute_log_odds(history->used_fraction_long, history->eligible_fraction_long, LONG_PRIOR),
            compute_log_odds(history->used_fraction_long, history->tracked_fraction_long, LONG_PRIOR),
            min_float(history->used_fraction_long / SATURATION_USE_FRACTION, 1.0f),
            system_usage[satellite->id / 1000],
            log_usage_variance,
            history->fix_dbhz,
            history->is_used ? log_fix_age : -log_fix_age,
            min_float(satellite->elevation_deg, MAX_ELEVATION_DEG),
            satellite->snr_dbhz > 0.0f ? 1.0f : 0.0f,
            satellite->snr_dbhz,
            history->mean_dbhz,
            (float)(shift_tracked_bits(sky, history) >> SHORT_LAG_S & 1),
            (float)(shift_tracked_bits(sky, history) >> LONG_LAG_S & 1),
            compute_tanh((history->peak_dbhz - MIN_EPHEMERIS_CN0_DBHZ) / EPHEMERIS_TRANSITION_DB),
        };
        const nw_usage_network *network = &sky->model->as.gdop.usage_networks[tracked_count >= 4];
        probabilities[i] = p_above_mask < MIN_P_ABOVE_MASK
                               ? GDOP_EXCLUDED
                               : p_above_mask * evaluate_usage_network(network, inputs);
    }
}
