/* The four signal tests. See integrity/signals, which has a module for each. MIT licence. */
#include "nw_signals.h"

#ifndef NW_RECEIVER_ONLY

/* ---- cn0_loss.py: a deep fall of every signal while the satellites are still tracked. ---- */

OPTIMIZE_SIZE static int has_jamming_begun(nw_signal_monitor *monitor, const nw_signal_sample *sample,
                                           float loss_db)
{
    const nw_thresholds *thresholds = sample->thresholds;
    monitor->is_falling = loss_db >= thresholds->low_loss_db;
    monitor->low_age_s = monitor->is_falling ? nw_clamp_negative(monitor->low_age_s) : -INFINITE;
    return loss_db > thresholds->jamming_loss_db &&
           sample->overall.count >=
               thresholds->min_tracked_fraction * monitor->baseline.satellite_count.value &&
           monitor->low_age_s >=
               *(monitor->has_had_fix ? &thresholds->low_duration_s : &thresholds->acquisition_duration_s);
}

/* A few strong signals among weak ones are no recovery, since a spoofer supplies those. */
OPTIMIZE_SIZE static int is_still_jammed(const nw_signal_baseline *baseline, const nw_signal_sample *sample,
                                         float loss_db)
{
    const nw_thresholds *thresholds = sample->thresholds;
    return nw_max(baseline->mean_dbhz.value - sample->overall.mean_dbhz, loss_db) >
               thresholds->nominal_loss_db ||
           nw_max(baseline->spread_db.value, thresholds->min_natural_spread_db) *
                   thresholds->nominal_spread_ratio <
               sample->overall.spread_db;
}

COMPACT nw_sample_result nw_test_cn0_loss(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    const nw_thresholds *thresholds = sample->thresholds;
    nw_signal_baseline *baseline = &monitor->baseline;
    monitor->is_falling = 0;
    if (sample->overall.count == 0.0f) {
        monitor->low_age_s = -INFINITE;
        return NOT_TESTED;
    }
    if (!(nw_get_known_mean(&baseline->level_dbhz) >= thresholds->min_outdoor_cn0_dbhz))
        return PASSED;
    float loss_db = baseline->level_dbhz.value - sample->overall.level_dbhz;
    if (!monitor->tests[CN0_LOSS].is_failing) {
        if (!has_jamming_begun(monitor, sample, loss_db))
            return PASSED;
    } else if (loss_db > thresholds->nominal_loss_db &&
               monitor->fix_age_s >= thresholds->attenuation_fix_duration_s) {
        nw_zero_memory(&baseline->level_dbhz, 3 * sizeof(nw_running_mean)); /* and the mean and the spread */
        return PASSED;
    } else if (!is_still_jammed(baseline, sample, loss_db)) {
        return monitor->failure_age_s <= NOMINAL_SAMPLE_INTERVAL_S ? FAILED : PASSED;
    }
    monitor->failure_age_s = 0.0f;
    monitor->low_age_s = -INFINITE;
    return FAILED;
}

/* ---- rf_power.py: a higher noise level or a lower AGC gain than the baseline's. ---- */

OPTIMIZE_SIZE static int is_reception_degraded(const nw_signal_baseline *baseline,
                                               const nw_signal_sample *sample)
{
    for (size_t band = 0; band < NW_BAND_COUNT; band++)
        if (is_positive(sample->bands[band].count) &&
            nw_get_known_mean(&baseline->band_levels_dbhz[band]) - sample->bands[band].level_dbhz >
                sample->thresholds->nominal_loss_db)
            return 1;
    return !sample->has_fix ||
           nw_get_known_mean(&baseline->radius95_m) * sample->thresholds->degraded_sigma_ratio <
               sample->radius95_m;
}

COMPACT nw_sample_result nw_test_rf_power(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    const nw_thresholds *thresholds = sample->thresholds;
    int is_degraded = is_reception_degraded(&monitor->baseline, sample);
    nw_sample_result result = NOT_TESTED;
    for (size_t i = 0; i < ARRAY_LENGTH(monitor->rf_levels); i++) {
        float level = monitor->rf_levels[i],
              ratio = level / nw_get_known_mean(&monitor->baseline.rf_levels[i]);
        if (level == 0.0f)
            continue;
        if (i < NW_RF_PATH_COUNT
                ? ratio > *(is_degraded ? &thresholds->degraded_noise_ratio : &thresholds->noise_ratio)
                : is_degraded && ratio * thresholds->degraded_agc_ratio < 1.0f)
            return FAILED;
        result = PASSED;
    }
    return result;
}

/* ---- band_imbalance.py: some bands have fallen or risen against the others. ---- */

#define UNTRACKED_DBHZ 12.0f

/* Sets each band's level minus its baseline, or NaN. Returns whether a band with a baseline is received.
 * A band with no signal counts as lost only if it faded first, or if its system is still listed high in the
 * sky. */
OPTIMIZE_SIZE static int measure_changes_db(nw_signal_monitor *monitor, const nw_signal_sample *sample,
                                            float *changes_db)
{
    const nw_signal_test *test = &monitor->tests[BAND_IMBALANCE];
    uint32_t faded_bands = test->is_failing || test->has_ratio & test->failed_samples ? test->bands : 0u;
    uint32_t compared_bands = 0;
    int is_received = 0, is_system_lost = 0;
    for (uint32_t band = 0, bit = 1; band < NW_BAND_COUNT; band++, bit <<= 1) {
        int has_signal = is_positive(sample->bands[band].count);
        if (bit & PRIMARY_BANDS)
            is_system_lost = !has_signal && bit & sample->visible_bands;
        int is_lost =
            bit & faded_bands || (is_system_lost && bit & (PRIMARY_BANDS | monitor->compared_bands));
        float baseline_dbhz = nw_get_known_mean(&monitor->baseline.band_levels_dbhz[band]);
        changes_db[band] = UNKNOWN;
        if ((has_signal || is_lost) && is_known(baseline_dbhz) &&
            monitor->baseline.band_satellite_counts[band] >= sample->thresholds->min_band_satellite_count) {
            changes_db[band] = (has_signal ? sample->bands[band].level_dbhz : UNTRACKED_DBHZ) - baseline_dbhz;
            compared_bands |= bit;
            is_received |= has_signal;
        }
    }
    if (is_received)
        monitor->compared_bands = (uint16_t)compared_bands;
    return is_received;
}

COMPACT nw_sample_result nw_test_band_imbalance(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    const nw_thresholds *thresholds = sample->thresholds;
    nw_signal_test *test = &monitor->tests[BAND_IMBALANCE];
    float changes_db[NW_BAND_COUNT], best_db = -INFINITE,
                                     loss_db = test->is_failing ? monitor->imbalance_loss_db : 0.0f;
    if (!measure_changes_db(monitor, sample, changes_db))
        return NOT_TESTED;
    for (size_t band = 0; band < NW_BAND_COUNT; band++) {
        best_db = nw_max(changes_db[band], best_db);
        loss_db = nw_max(-changes_db[band], loss_db);
    }
    if (best_db < -thresholds->max_leading_band_loss_db && !test->is_failing)
        return PASSED;
    /* It fails if two bands lag the best by the threshold, or one band of many satellites by the margin more.
     */
    float threshold_db = *(test->is_failing ? &thresholds->nominal_imbalance_db : &thresholds->imbalance_db);
    uint32_t bands = 0;
    int has_failed = 0;
    for (size_t band = 0; band < NW_BAND_COUNT; band++) {
        float excess_db = best_db - changes_db[band] - threshold_db;
        if (excess_db > 0.0f) {
            has_failed |= bands || (excess_db > thresholds->single_band_margin_db &&
                                    monitor->baseline.band_satellite_counts[band] >=
                                        thresholds->min_single_band_satellite_count);
            bands |= 1u << band;
        }
    }
    if (!has_failed)
        return PASSED;
    test->bands = (uint16_t)bands;
    monitor->imbalance_loss_db = loss_db;
    return FAILED;
}

/* ---- residual_spread.py: C/N0 that follows elevation too closely. ---- */

#define MIN_SATELLITE_COUNT 5.0f
#define MIN_SPREAD_DB 0.1f

/* Good to 1e-4 within ±90°, and a fifth of the instructions of nw_to_unit_vector. */
static inline float compute_sine(float angle_deg)
{
    float x = RAD_PER_DEG * angle_deg, square = x * x;
    return x * (0.999697f + square * (-0.165673f + square * 0.007514f));
}

/* Fits C/N0 to the sine of the elevation. Returns the sum of the squared residuals, and sets `*count`. */
OPTIMIZE_SIZE static float fit_elevation(const nw_signal_sample *sample, int band, float *count)
{
    nw_xy mean = make_xy(0.0f, 0.0f);
    float square_x = 0.0f, square_y = 0.0f, product = 0.0f;
    *count = 0.0f;
    for (unsigned link = sample->first_links[band]; link; link = sample->next_links[link - 1]) {
        const nw_signal *signal = &sample->signals[link - 1];
        if (signal->elevation_deg == NW_UNKNOWN_ELEVATION)
            continue;
        nw_xy point = make_xy(compute_sine(signal->elevation_deg), get_cn0_dbhz(signal));
        nw_xy deviation = subtract_xy(point, mean);
        *count += 1.0f;
        mean = add_scaled_xy(mean, deviation, 1.0f / *count);
        point = subtract_xy(point, mean);
        square_x += deviation.x * point.x;
        square_y += deviation.y * point.y;
        product += deviation.x * point.y;
    }
    return square_x > 1e-6f ? square_y - product * product / square_x : square_y;
}

/* Returns a quantile of an estimated sigma over the true one, by the Wilson-Hilferty approximation. */
OPTIMIZE_SIZE static float compute_chi_quantile(float degree_count, float sigmas)
{
    float variance = 2.0f / 9 / degree_count,
          cube_root = nw_clamp_negative(1.0f - variance + sigmas * sqrt_float(variance));
    return cube_root * sqrt_float(cube_root);
}

OPTIMIZE_SIZE static float compute_band_ratio(const nw_signal_monitor *monitor, const nw_signal_sample *sample,
                                              int band)
{
    const nw_thresholds *thresholds = sample->thresholds;
    const nw_cn0_statistics *statistics = &sample->bands[band];
    const nw_signal_test *test = &monitor->tests[RESIDUAL_SPREAD];
    if (monitor->accepted_bands >> band & 1 || statistics->mean_dbhz < thresholds->min_residual_cn0_dbhz)
        return 0.0f;
    float ratio = 0.0f;
    if (statistics->mean_dbhz >= thresholds->high_cn0_dbhz)
        ratio = thresholds->high_cn0_spread_db / statistics->spread_db;
    int is_failing = test->is_failing && test->bands >> band & 1;
    float min_count = is_failing ? MIN_SATELLITE_COUNT : thresholds->min_residual_satellite_count, count;
    if (statistics->count < min_count)
        return ratio;
    float square_db2 = fit_elevation(sample, band, &count), degree_count = count - 2.0f;
    if (count < min_count) {
        square_db2 = statistics->spread_db * statistics->spread_db * statistics->count;
        degree_count = statistics->count - 1.0f;
    }
    float residual_db = sqrt_float(nw_clamp_negative(square_db2) / degree_count);
    float threshold_db =
        compute_chi_quantile(degree_count, -thresholds->residual_quantile_sigmas) *
        *(band == GPS_L1_BAND ? &thresholds->gps_l1_residual_db : &thresholds->other_residual_db);
    if (is_failing)
        threshold_db *= thresholds->nominal_residual_ratio;
    return residual_db >= MIN_SPREAD_DB ? nw_max(threshold_db / residual_db, ratio) : ratio;
}

COMPACT nw_sample_result nw_test_residual_spread(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    const nw_thresholds *thresholds = sample->thresholds;
    nw_signal_test *test = &monitor->tests[RESIDUAL_SPREAD];
    float max_ratio = -1.0f;
    uint32_t bands = 0;
    for (int band = 0; band < NW_BAND_COUNT; band++)
        if (sample->bands[band].count >= MIN_SATELLITE_COUNT) {
            float ratio = compute_band_ratio(monitor, sample, band);
            max_ratio = nw_max(ratio, max_ratio);
            bands |= (uint32_t)(ratio > 1.0f) << band;
        }
    if (max_ratio < 0.0f)
        return NOT_TESTED;
    uint8_t count = (uint8_t)sample->overall.count;
    if (!bands || (count + 1 == monitor->last_satellite_count && !monitor->fading_sample_count)) {
        int has_large_scatter = max_ratio > 0.0f && max_ratio < thresholds->fading_residual_ratio;
        monitor->fading_sample_count = !(has_large_scatter || test->failed_samples);
    }
    monitor->last_satellite_count = count;
    if (!bands)
        return PASSED;
    float change_db = sample->overall.mean_dbhz - nw_get_known_mean(&monitor->baseline.mean_dbhz);
    if (monitor->fading_sample_count && monitor->fading_sample_count++ <= thresholds->max_fading_sample_count &&
        abs_float(change_db) < thresholds->fading_level_change_db)
        return PASSED;
    monitor->fading_sample_count = 0;
    test->bands = (uint16_t)bands;
    return FAILED;
}

#endif
