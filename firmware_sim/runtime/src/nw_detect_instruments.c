/* The fixes against compass and log. See integrity/detectors/instruments.py. MIT licence.
 *
 * The host keeps running sums. A board keeps each sample's means in half precision, and sums them again. */
#include "nw_coast_aiding.h"

#ifndef NW_RECEIVER_ONLY

#define SAMPLES_PER_BLOCK 6u
#define NOISE_SAMPLE_COUNT 360.0f
#define MAX_SAMPLE_GAP_S 240.0f
#define MIN_REST_DURATION_S 30.0f
#define MIN_FROZEN_DURATION_S 15.0f
#define FROZEN_INTERVAL_RATIO 20.0f
#define MAX_READING_STEP_RATIO 0.6f

/* Every span is a whole number of blocks. */
enum { MIN_BASELINE_BLOCK_COUNT = 2, CONTINUATION_BLOCK_COUNT = 4, MAX_BASELINE_BLOCK_COUNT = 8 };
enum { BLOCK_COUNT = NW_INSTRUMENT_SAMPLE_COUNT / SAMPLES_PER_BLOCK };
static const uint8_t SPAN_BLOCK_COUNTS[NW_SPAN_COUNT] = {1, 2, 3, 5, 8};

COMPACT static void pack_mean(nw_half *halves, nw_xy sum, float duration_s)
{
    halves[0] = nw_to_half(sum.x / duration_s);
    halves[1] = nw_to_half(sum.y / duration_s);
}

COMPACT static uint8_t round_to_byte(float value)
{
    return (uint8_t)nw_min(nw_clamp_negative(value) + 0.5f, 255.0f);
}

static inline nw_xy unpack_xy(const nw_half *halves)
{
    return make_xy(scale_half_down(halves[0]), scale_half_down(halves[1]));
}

COMPACT float nw_get_interval_s(const nw_instrument_sample *sample)
{
    return 0.1f * (float)(sample->duration_ds + 10 * sample->gap_s);
}

NOINLINE void nw_add_sample_to_sum(const nw_instrument_sample *sample, nw_sample_sum *sum)
{
    float duration_s = 0.1f * sample->duration_ds, weight_s = duration_s * HALF_SCALE;
    sum->duration_s += duration_s;
    sum->water_m = add_scaled_xy(sum->water_m, unpack_xy(sample->water_mps), weight_s);
    sum->current_m = add_scaled_xy(sum->current_m, unpack_xy(sample->current_mps), weight_s);
}

/* Sets sums[n] to the sum of the newest n blocks, or of all the samples if there are fewer. */
OPTIMIZE_SIZE static void sum_blocks(const nw_instrument_detector *detector, nw_sample_sum *sums)
{
    nw_zero_memory(sums, sizeof *sums);
    for (uint32_t index = 0; index < NW_INSTRUMENT_SAMPLE_COUNT;) {
        nw_copy_memory(sums + 1, sums, sizeof *sums);
        sums++;
        for (uint32_t end_index = index + SAMPLES_PER_BLOCK; index < end_index; index++)
            if (index + 1 < detector->sample_count)
                nw_add_sample_to_sum(&detector->samples[index], sums);
    }
}

COMPACT static nw_xy compute_water_mps(const nw_sample_sum *newer, const nw_sample_sum *older)
{
    return scale_xy(subtract_xy(older->water_m, newer->water_m),
                    1.0f / (older->duration_s - newer->duration_s));
}

COMPACT static nw_xy compute_current_mps(const nw_sample_sum *newer, const nw_sample_sum *older)
{
    return scale_xy(subtract_xy(older->current_m, newer->current_m),
                    1.0f / (older->duration_s - newer->duration_s));
}

COMPACT static void add_reading(nw_reading_activity *activity, float value, float period_s)
{
    activity->constant_s += period_s;
    if (value != activity->value) {
        activity->duration_s += activity->constant_s;
        activity->change_count += 1.0f;
        activity->value = value;
        activity->constant_s = 0.0f;
    }
}

COMPACT static int is_frozen(const nw_instrument_detector *detector)
{
    for (const nw_reading_activity *each = detector->activities; each < detector->activities + 2; each++)
        if (each->constant_s >= MIN_FROZEN_DURATION_S && each->change_count >= 2.0f &&
            each->constant_s * each->change_count > FROZEN_INTERVAL_RATIO * each->duration_s)
            return 1;
    return 0;
}

COMPACT static void restart_test(nw_coast *coast)
{
    coast->aided.detector.sample_count = 0;
    coast->aided.detector.failure.is_failing = 0;
}

COMPACT static void exclude_instruments(nw_coast *coast)
{
    coast->aided.detector.has_agreed = 0;
    restart_test(coast);
}

COMPACT void nw_accept_instruments(nw_coast *coast)
{
    if (coast->aided.detector.failure.is_failing)
        restart_test(coast);
}

/* Selects the long baseline, unless it includes a manoeuvre that the short one does not. */
OPTIMIZE_SIZE static const nw_sample_sum *select_baseline_start(const nw_thresholds *thresholds,
                                                                const nw_sample_sum *start, nw_xy water_mps)
{
    const nw_sample_sum *oldest = start + MAX_BASELINE_BLOCK_COUNT;
    float long_change_mps =
        nw_measure_separation(compute_water_mps(start, oldest), water_mps) - thresholds->min_turn_change_mps;
    for (const nw_sample_sum *half = start; half < start + MIN_BASELINE_BLOCK_COUNT; half++)
        if (!(nw_measure_separation(compute_water_mps(half, half + 1), water_mps) < long_change_mps))
            return oldest;
    return start + MIN_BASELINE_BLOCK_COUNT;
}

/* Returns whether the span from `start` to `end` fails, when it is predicted with the current before it.
 * Sets the members of coast->aided.detector.failure that describe such a failure. */
OPTIMIZE_SIZE static int test_span(nw_coast *coast, float *mean_square_m2, const nw_sample_sum *end,
                                   const nw_sample_sum *start)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_instrument_failure *failure = &coast->aided.detector.failure;
    nw_xy water_mps = compute_water_mps(end, start);
    const nw_sample_sum *first = select_baseline_start(thresholds, start, water_mps);
    nw_xy water_change = subtract_xy(water_mps, compute_water_mps(start, first));
    failure->baseline_mps = compute_current_mps(start, first);
    failure->change_mps = subtract_xy(compute_current_mps(end, start), failure->baseline_mps);
    float water_change_mps = nw_compute_norm(water_change);
    float ground_change_mps = nw_compute_norm(add_xy(water_change, failure->change_mps));
    failure->is_track_change = ground_change_mps > water_change_mps / 2;

    float turn_mps =
        nw_clamp_negative(nw_min(water_change_mps, ground_change_mps) - thresholds->min_turn_change_mps);
    float gate_mps = nw_clamp_negative(nw_compute_norm(water_mps) - thresholds->max_boat_speed_mps) *
                         thresholds->wind_change_ratio +
                     thresholds->instrument_gate_mps + thresholds->min_calibration_error * water_change_mps +
                     thresholds->turn_deviation_ratio * turn_mps;
    float gate_m = nw_max(thresholds->min_instrument_gate_m + gate_mps * start->duration_s,
                          thresholds->instrument_gate_rms * sqrt_float(*mean_square_m2));
    float error_m = nw_load_norm(&failure->change_mps) * start->duration_s;
    if (turn_mps == 0.0f)
        *mean_square_m2 += (error_m * error_m - *mean_square_m2) / NOISE_SAMPLE_COUNT;
    return error_m > thresholds->instrument_scale * gate_m;
}

OPTIMIZE_SIZE static void test_spans(nw_coast *coast, const nw_sample_sum *sums)
{
    nw_instrument_detector *detector = &coast->aided.detector;
    for (size_t i = 0; i < NW_SPAN_COUNT; i++) {
        uint32_t block_count = SPAN_BLOCK_COUNTS[i];
        if (detector->sample_count <= (block_count + MIN_BASELINE_BLOCK_COUNT) * SAMPLES_PER_BLOCK)
            return;
        if (test_span(coast, &detector->mean_squares_m2[i], sums, sums + block_count)) {
            coast->aided.detector.failure.is_failing = 1;
            detector->sample_count = (uint8_t)(block_count * SAMPLES_PER_BLOCK + 1);
            detector->failure.onset_age_s = SAMPLES_PER_BLOCK * SAMPLE_INTERVAL_S; /* before the span */
            for (uint32_t age_index = 0; age_index + 1 < detector->sample_count; age_index++)
                detector->failure.onset_age_s += nw_get_interval_s(&detector->samples[age_index]);
            if (is_frozen(detector))
                exclude_instruments(coast);
            return;
        }
    }
}

/* The test fails until the current has returned halfway, faster than a tide changes. */
OPTIMIZE_SIZE static void test_continuation(nw_coast *coast, nw_xy current_mps)
{
    nw_instrument_failure *failure = &coast->aided.detector.failure;
    nw_xy true_current_mps = subtract_xy(current_mps, failure->change_mps);
    float tide_mps =
        nw_get_interval_s(&coast->aided.detector.samples[0]) * coast->thresholds->tide_change_mps2;
    float weight = nw_min(tide_mps / nw_measure_separation(true_current_mps, failure->baseline_mps), 1.0f);
    nw_update_mean_xy(&failure->baseline_mps, true_current_mps, weight);
    failure->onset_age_s = -INFINITE;
    if (2 * nw_measure_separation(current_mps, failure->baseline_mps) <=
        nw_min(nw_load_norm(&failure->change_mps), 1.0f))
        restart_test(coast);
}

/* Instruments that have never agreed with the fixes are no evidence against them. */
OPTIMIZE_SIZE static void check_agreement(nw_coast *coast, const nw_sample_sum *end,
                                          const nw_sample_sum *start)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_instrument_detector *detector = &coast->aided.detector;
    float max_mps = nw_compute_norm(compute_water_mps(end, start)) * thresholds->max_current_ratio +
                    thresholds->max_current_mps;
    detector->has_agreed = nw_compute_norm(compute_current_mps(end, start)) < max_mps && !is_frozen(detector);
    detector->sample_count = MIN_BASELINE_BLOCK_COUNT * SAMPLES_PER_BLOCK + 1;
}

COMPACT static void store_sample(nw_coast *coast)
{
    nw_instrument_detector *detector = &coast->aided.detector;
    float interval_s = nw_compute_age_s(coast, detector->sample_ms);
    nw_instrument_sample *sample = &detector->samples[NW_INSTRUMENT_SAMPLE_COUNT - 1];
    for (; sample != detector->samples; sample--) { /* by member, so that no memcpy is linked */
        sample->water_mps[0] = sample[-1].water_mps[0];
        sample->water_mps[1] = sample[-1].water_mps[1];
        sample->current_mps[0] = sample[-1].current_mps[0];
        sample->current_mps[1] = sample[-1].current_mps[1];
        sample->duration_ds = sample[-1].duration_ds;
        sample->gap_s = sample[-1].gap_s;
    }
    pack_mean(sample->water_mps, detector->water_m, detector->duration_s);
    pack_mean(sample->current_mps, detector->current_m, detector->duration_s);
    sample->duration_ds = round_to_byte(10 * detector->duration_s);
    sample->gap_s = round_to_byte(interval_s - detector->duration_s);
    detector->water_m = detector->current_m = make_xy(0.0f, 0.0f);
    detector->duration_s = 0.0f;
    detector->sample_ms = coast->now_ms;
    if (interval_s > MAX_SAMPLE_GAP_S)
        detector->sample_count = detector->stored_count = 0;
    if (detector->stored_count < NW_INSTRUMENT_SAMPLE_COUNT)
        detector->stored_count++;
    if (detector->sample_count <= NW_INSTRUMENT_SAMPLE_COUNT)
        detector->sample_count++;
}

OPTIMIZE_SIZE static void test_samples(nw_coast *coast)
{
    const nw_instrument_detector *detector = &coast->aided.detector;
    nw_sample_sum sums[BLOCK_COUNT + 1];
    sum_blocks(detector, sums);
    if (coast->aided.detector.failure.is_failing) {
        if (detector->sample_count > CONTINUATION_BLOCK_COUNT * SAMPLES_PER_BLOCK)
            test_continuation(coast, compute_current_mps(sums, sums + CONTINUATION_BLOCK_COUNT));
    } else if (detector->has_agreed) {
        test_spans(coast, sums);
    } else if (detector->sample_count > MIN_BASELINE_BLOCK_COUNT * SAMPLES_PER_BLOCK) {
        check_agreement(coast, sums, sums + MIN_BASELINE_BLOCK_COUNT);
    }
}

OPTIMIZE_SIZE static void add_increment(nw_coast *coast, const nw_increment *step, nw_xy last_mps)
{
    nw_instrument_detector *detector = &coast->aided.detector;
    /* Excludes instruments whose reading steps as no vehicle can, while the fixes show no such change. */
    float max_change_mps =
        nw_max(MAX_READING_STEP_RATIO * nw_compute_norm(last_mps), coast->thresholds->max_current_mps);
    max_change_mps =
        max_change_mps * nw_max(step->duration_s, 1.0f) + 2 * nw_load_norm(&step->velocity_change_mps);
    if (nw_measure_separation(detector->water_mps, last_mps) > max_change_mps &&
        !coast->aided.detector.failure.is_failing)
        exclude_instruments(coast);
    nw_xy water_m = scale_xy(add_xy(last_mps, detector->water_mps), step->duration_s / 2);
    nw_integrate(&detector->water_m, water_m, 1.0f);
    nw_integrate(&detector->current_m, subtract_xy(step->displacement_m, water_m), 1.0f);
    detector->duration_s += step->duration_s;
    if (detector->duration_s >= SAMPLE_INTERVAL_S || !detector->stored_count) {
        store_sample(coast);
        test_samples(coast);
    }
}

/* Returns whether the selected sensors give a velocity through the water. */
OPTIMIZE_SIZE static int has_usable_reading(nw_coast *coast, const nw_increment *step)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_instrument_detector *detector = &coast->aided.detector;
    if (nw_update_selection(coast, &detector->selector))
        detector->sample_count = detector->has_agreed = 0;
    if ((detector->selector.sensors & coast->inputs.sensors) != HEADING_AND_SPEED)
        return 0;
    detector->rest_duration_s += step->duration_s;
    if (nw_max(abs_float(coast->aided.speed_mps), 2 * step->speed_mps) >= thresholds->min_log_speed_mps)
        detector->rest_duration_s = 0.0f;
    if (detector->rest_duration_s > MIN_REST_DURATION_S) /* so there is no drag */
        nw_accept_instruments(coast);
    if (coast->aided.speed_mps >= thresholds->min_log_speed_mps)
        return 1;
    if (detector->has_agreed && step->speed_mps > thresholds->max_current_mps &&
        !coast->aided.detector.failure.is_failing)
        exclude_instruments(coast); /* the log has stalled */
    return 0;
}

COMPACT void nw_test_instruments(nw_coast *coast, nw_fix_tests *tests)
{
    nw_instrument_detector *detector = &coast->aided.detector;
    nw_instrument_failure *failure = &coast->aided.detector.failure;
    const nw_increment *step = &tests->step;
    const nw_aided_state *aided = &coast->aided;
    failure->onset_age_s += step->interval_s;
    nw_xy product = nw_multiply(step->jump_m, conjugate_xy(failure->change_mps));
    if (step->is_break && failure->is_failing &&
        product.x < -abs_float(product.y)) { /* opposed, within 45° */
        restart_test(coast);
        tests->reversed |= TEST_INSTRUMENTS;
        return;
    }
    if (step->is_jump) /* the samples belong to another track */
        restart_test(coast);
    int had_water = detector->has_water;
    detector->has_water = (uint8_t)has_usable_reading(coast, step);
    if (detector->has_water) {
        nw_xy last_mps = detector->water_mps;
        detector->water_mps = scale_xy(aided->heading, aided->speed_mps);
        add_reading(&detector->activities[0], aided->heading.x, step->duration_s);
        add_reading(&detector->activities[1], aided->speed_mps, step->duration_s);
        if (had_water && step->is_continuous)
            add_increment(coast, step, last_mps);
    }
    /* A missing reading is not a pass, unless it can be the end of the instruments' own failure. */
    if (failure->is_failing && (detector->has_water || failure->is_track_change))
        nw_record_failure(coast, tests, TEST_INSTRUMENTS, failure->onset_age_s);
}

#endif
