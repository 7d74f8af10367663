/* Samples the signals, runs their tests, and applies the results to a fix. See integrity: signals/monitor.py,
 * signals/base.py and detectors/signals.py. MIT licence. */
#include "nw_signals.h"

#ifndef NW_RECEIVER_ONLY

#define SAMPLE_JITTER_S 0.25f
#define MAX_RF_LEVEL 1e12f

/* The host's median of the window's ratios is above 1 if more than half of them are. */
OPTIMIZE_SIZE static void add_result(nw_signal_test *test, nw_sample_result result, unsigned window_count)
{
    test->has_ratio = result != NOT_TESTED;
    if (!test->has_ratio)
        return;
    if (result == FAILED && !test->is_failing && !test->failed_samples)
        test->onset_age_s = NOMINAL_SAMPLE_INTERVAL_S;
    unsigned failed_samples = (test->failed_samples * 2u + (result == FAILED)) & ((1u << window_count) - 1);
    test->failed_samples = (uint16_t)failed_samples;
    if (test->sample_count < window_count)
        test->sample_count++;
    unsigned failed_count = 0;
    for (; failed_samples; failed_samples >>= 1)
        failed_count += failed_samples & 1;
    test->is_failing = 2 * failed_count > test->sample_count;
    if (test->is_failing)
        test->onset_age_s = nw_min(test->onset_age_s, NOMINAL_SAMPLE_INTERVAL_S + (float)window_count);
}

/* Returns whether no test fails, on this sample or in its window. */
OPTIMIZE_SIZE static int run_tests(nw_signal_monitor *monitor, const nw_signal_sample *sample)
{
    static nw_sample_test *const functions[NW_SIGNAL_TEST_COUNT] = {
        nw_test_cn0_loss, nw_test_rf_power, nw_test_band_imbalance, nw_test_residual_spread};
    static const uint8_t window_counts[NW_SIGNAL_TEST_COUNT] = {1, 1, 9, 7};
    nw_signal_test *tests = monitor->tests;
    int is_nominal = 1;
    for (size_t i = 0; i < NW_SIGNAL_TEST_COUNT; i++) {
        nw_sample_result result = functions[i](monitor, sample);
        add_result(&tests[i], result, window_counts[i]);
        if (result == FAILED || (result == PASSED && tests[i].is_failing))
            is_nominal = 0;
    }
    /* Jamming that silences every satellite continues. An imbalance is jamming only if a band fell. */
    monitor->has_jamming_test = tests[CN0_LOSS].is_failing ||
                                (tests[RF_POWER].is_failing && tests[RF_POWER].has_ratio) ||
                                (tests[BAND_IMBALANCE].is_failing &&
                                 monitor->imbalance_loss_db > sample->thresholds->nominal_loss_db);
    return is_nominal;
}

COMPACT static void add_sample(nw_coast *coast, const nw_fix *fix)
{
    nw_signal_monitor *monitor = &coast->signals;
    nw_signal_sample sample;
    nw_zero_memory(&sample, sizeof sample);
    sample.thresholds = coast->thresholds;
    sample.has_fix = fix != NULL;
    sample.radius95_m = fix && coast->inputs.flags & NW_OWN_ACCURACY ? fix->radius95_m : UNKNOWN;
    sample.signals = coast->inputs.signals;
    sample.signal_count = coast->inputs.signal_count;
    nw_measure_signals(&sample);
    monitor->is_reported = coast->inputs.flags & NW_JAMMING && !monitor->is_flag_accepted;
    int is_nominal = run_tests(monitor, &sample) && !monitor->is_reported;
    monitor->sample_due_s =
        (is_nominal && !monitor->is_falling ? NOMINAL_SAMPLE_INTERVAL_S : 1.0f) - SAMPLE_JITTER_S;
    if (is_nominal && fix && !coast->integrity.hypotheses.live && monitor->update_due_s <= 0.0f) {
        nw_add_baseline_sample(monitor, &sample);
        monitor->update_due_s = NOMINAL_SAMPLE_INTERVAL_S - SAMPLE_JITTER_S;
    }
}

COMPACT static void add_epoch(nw_coast *coast, const nw_fix *fix, float step_s)
{
    nw_signal_monitor *monitor = &coast->signals;
    monitor->sample_due_s -= step_s;
    monitor->update_due_s -= step_s;
    monitor->low_age_s += step_s;
    monitor->fix_age_s += step_s;
    monitor->failure_age_s += step_s;
    for (size_t i = BAND_IMBALANCE; i <= RESIDUAL_SPREAD; i++)
        monitor->tests[i].onset_age_s += step_s;
    if (coast->inputs.has_signals && monitor->sample_due_s <= 0.0f)
        add_sample(coast, fix);
    nw_zero_memory(monitor->rf_levels, sizeof monitor->rf_levels);
    uint8_t has_continuous_fix = fix && !coast->after_gap;
    monitor->no_fix_age_s = has_continuous_fix ? monitor->no_fix_age_s + step_s : 0.0f;
    monitor->has_lost_fix = monitor->has_jamming_test &&
                            (monitor->has_lost_fix || monitor->no_fix_age_s <= NOMINAL_SAMPLE_INTERVAL_S);
    monitor->has_had_fix |= has_continuous_fix;
    monitor->fix_age_s = has_continuous_fix && monitor->tests[CN0_LOSS].is_failing
                             ? nw_clamp_negative(monitor->fix_age_s)
                             : -INFINITE;
}

/* Jamming is evidence only against a fix that was lost and has returned. */
COMPACT static void test_fix(nw_coast *coast, nw_fix_tests *tests)
{
    for (size_t i = 0; i < NW_SIGNAL_TEST_COUNT; i++) {
        const nw_signal_test *test = &coast->signals.tests[i];
        uint32_t bit = (uint32_t)TEST_JAMMING << i;
        int is_spoofing_test = i >= BAND_IMBALANCE;
        if (!test->has_ratio)
            continue;
        if (test->is_failing && (is_spoofing_test || coast->signals.has_lost_fix))
            nw_record_failure(coast, tests, bit, is_spoofing_test ? test->onset_age_s : 0.0f);
        else
            tests->passed |= bit;
    }
}

/* The present signals are this antenna's own, so a baseline that they contradict is discarded. */
COMPACT static void accept_fix(nw_coast *coast)
{
    nw_signal_monitor *monitor = &coast->signals;
    monitor->is_flag_accepted |= monitor->is_reported;
    if (monitor->tests[RESIDUAL_SPREAD].is_failing)
        monitor->accepted_bands |= monitor->tests[RESIDUAL_SPREAD].bands;
    if (monitor->has_jamming_test || monitor->tests[BAND_IMBALANCE].is_failing)
        nw_zero_memory(&monitor->baseline, sizeof monitor->baseline);
    nw_zero_memory(monitor->tests, sizeof monitor->tests);
    monitor->has_jamming_test = 0;
    monitor->sample_due_s = 0.0f;
}

COMPACT static void start_signals(nw_coast *coast)
{
    static const nw_signal_hooks hooks = {add_epoch, accept_fix};
    coast->signal_hooks = &hooks;
    coast->optional_detectors[NW_SIGNAL_DETECTOR] = test_fix;
    if (coast->has_signal_state)
        return;
    nw_clear_optional_state(coast);
    coast->has_signal_state = 1;
    coast->signals.low_age_s = -INFINITE;
    coast->signals.no_fix_age_s = INFINITE;
}

COMPACT nw_status nw_coast_set_signals(nw_coast *coast, const nw_signal *signals, size_t count)
{
    if (count > NW_MAX_SIGNALS)
        return NW_BAD_INPUT;
    for (size_t i = 0; i < count; i++)
        if (nw_find_band(&signals[i]) < 0)
            return NW_BAD_INPUT;
    start_signals(coast);
    coast->inputs.has_signals = 1;
    coast->inputs.signals = signals;
    coast->inputs.signal_count = (uint8_t)count;
    return NW_OK;
}

COMPACT nw_status nw_coast_set_rf_levels(nw_coast *coast, unsigned path, float noise_level, float agc_count)
{
    if (path >= NW_RF_PATH_COUNT ||
        !(noise_level >= 0.0f && agc_count >= 0.0f && noise_level + agc_count < MAX_RF_LEVEL))
        return NW_BAD_INPUT;
    start_signals(coast);
    coast->signals.rf_levels[path] = noise_level;
    coast->signals.rf_levels[NW_RF_PATH_COUNT + path] = agc_count;
    return NW_OK;
}

COMPACT int nw_coast_is_jamming(const nw_coast *coast)
{
    return coast->has_signal_state && (coast->signals.has_jamming_test || coast->signals.is_reported);
}

#endif
