/* The statistics of one epoch's C/N0, and their baseline. See integrity/signals: sample.py and baseline.py.
 * MIT licence. */
#include "nw_signals.h"

#ifndef NW_RECEIVER_ONLY

#define SYSTEM_STRIDE 1000u
#define SYSTEM_COUNT 7u
#define GLOBAL_SYSTEM_COUNT 4u
#define STRONGEST_COUNT 3
#define MIN_VISIBLE_ELEVATION_DEG 15

COMPACT int nw_find_band(const nw_signal *signal)
{
    static const uint8_t primary_bands[GLOBAL_SYSTEM_COUNT + 1] = {0, 3, 6, 11, NW_BAND_COUNT}; /* from GPS */
    unsigned system = signal->id / SYSTEM_STRIDE - 1;
    if (system >= GLOBAL_SYSTEM_COUNT)
        return system < SYSTEM_COUNT ? NW_BAND_COUNT : -1;
    int band = primary_bands[system] + signal->band;
    return band < primary_bands[system + 1] ? band : -1;
}

/* Welford's method, since a sum of squares loses a small spread in single precision. Until finish_statistics,
 * spread_db is the sum of squared deviations. */
COMPACT static void add_value(nw_cn0_statistics *statistics, uint16_t *strongest_e2, const nw_signal *signal)
{
    float value = get_cn0_dbhz(signal), deviation = value - statistics->mean_dbhz;
    statistics->count += 1.0f;
    statistics->mean_dbhz += deviation / statistics->count;
    statistics->spread_db += deviation * (value - statistics->mean_dbhz);
    size_t i = 0; /* strongest_e2 is in ascending order */
    for (; i < STRONGEST_COUNT && signal->cn0_dbhz_e2 > strongest_e2[i]; i++)
        if (i)
            strongest_e2[i - 1] = strongest_e2[i];
    if (i)
        strongest_e2[i - 1] = signal->cn0_dbhz_e2;
}

COMPACT static void finish_statistics(nw_cn0_statistics *statistics, const uint16_t *strongest_e2)
{
    statistics->level_dbhz = (float)(strongest_e2[0] + strongest_e2[1] + strongest_e2[2]) / 100.0f /
                             nw_min(statistics->count, STRONGEST_COUNT);
    statistics->spread_db = sqrt_float(statistics->spread_db / statistics->count);
}

/* Fills in the statistics, the lists and `visible_bands`, which are zero on entry. */
COMPACT void nw_measure_signals(nw_signal_sample *sample)
{
    /* The last row is over all bands. Each row is padded to whole words. */
    uint16_t strongest_e2[NW_BAND_COUNT + 1][STRONGEST_COUNT + 1];
    uint8_t visible_counts[SYSTEM_COUNT + 1] = {0};
    nw_zero_memory(strongest_e2, sizeof strongest_e2);
    const nw_signal *signal = sample->signals, *strongest = signal; /* of this satellite */
    for (size_t remaining_count = sample->signal_count; remaining_count--; signal++) {
        int band = nw_find_band(signal);
        if (band < 0) /* the caller changed the array after it was checked */
            continue;
        if (band < NW_BAND_COUNT && signal->cn0_dbhz_e2) {
            add_value(&sample->bands[band], strongest_e2[band], signal);
            sample->next_links[signal - sample->signals] = sample->first_links[band];
            sample->first_links[band] = (uint8_t)(signal - sample->signals + 1);
        }
        if (signal->cn0_dbhz_e2 > strongest->cn0_dbhz_e2)
            strongest = signal;
        if (remaining_count && signal[1].id == signal->id)
            continue;
        if (strongest->cn0_dbhz_e2)
            add_value(&sample->overall, strongest_e2[NW_BAND_COUNT], strongest);
        strongest = signal + 1;
        if (signal->elevation_deg >= MIN_VISIBLE_ELEVATION_DEG &&
            (float)++visible_counts[signal->id / SYSTEM_STRIDE] >=
                sample->thresholds->min_band_satellite_count)
            sample->visible_bands |= 1u << (band < NW_BAND_COUNT ? band - signal->band : band);
    }
    for (size_t band = 0; band < NW_BAND_COUNT; band++)
        finish_statistics(&sample->bands[band], strongest_e2[band]);
    finish_statistics(&sample->overall, strongest_e2[NW_BAND_COUNT]);
    if (sample->overall.count < STRONGEST_COUNT)
        sample->overall.count = 0.0f;
}

COMPACT float nw_get_known_mean(const nw_running_mean *mean)
{
    return mean->sample_count >= MIN_BASELINE_SAMPLE_COUNT ? mean->value : UNKNOWN;
}

/* Returns the weight that `value` received. */
COMPACT static float update_mean(const nw_signal_sample *sample, nw_running_mean *mean, float value)
{
    mean->sample_count += 1.0f;
    float weight = nw_max(1.0f / mean->sample_count,
                          NOMINAL_SAMPLE_INTERVAL_S / sample->thresholds->baseline_time_constant_s);
    mean->value += weight * (value - mean->value);
    return weight;
}

COMPACT void nw_add_baseline_sample(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    nw_signal_baseline *baseline = &monitor->baseline;
    if (is_positive(sample->overall.count)) {
        update_mean(sample, &baseline->level_dbhz, sample->overall.level_dbhz);
        update_mean(sample, &baseline->mean_dbhz, sample->overall.mean_dbhz);
        update_mean(sample, &baseline->spread_db, sample->overall.spread_db);
        update_mean(sample, &baseline->satellite_count, sample->overall.count);
    }
    if (is_known(sample->radius95_m))
        update_mean(sample, &baseline->radius95_m, sample->radius95_m);
    for (size_t band = 0; band < NW_BAND_COUNT; band++) {
        const nw_cn0_statistics *statistics = &sample->bands[band];
        float *count = &baseline->band_satellite_counts[band];
        if (is_positive(statistics->count))
            *count += update_mean(sample, &baseline->band_levels_dbhz[band], statistics->level_dbhz) *
                      (statistics->count - *count);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(monitor->rf_levels); i++)
        if (is_positive(monitor->rf_levels[i]))
            update_mean(sample, &baseline->rf_levels[i], monitor->rf_levels[i]);
}

#endif
