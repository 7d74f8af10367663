/* The tests of a receiver's optional outputs, and the calls that supply them. See integrity/detectors:
 * altitude.py, envelope.py, receiver_flags.py and clock.py. MIT licence. */
#include "nw_integrity.h"

#define MAX_ALTITUDE_M 1e9f
#define MAX_DURATION_S 1e12f
#define STATUS_PERIOD_S 5.0f
#define WHOLE_SECOND_TOLERANCE_S 0.05f
#define STEP_SIZE_TOLERANCE_S 5.0f

OPTIMIZE_SIZE static void record_result(nw_fix_tests *tests, uint32_t test, int has_failed)
{
    *(has_failed ? &tests->failed : &tests->passed) |= test;
}

/* ---- The altitude. ---- */

OPTIMIZE_SIZE static void test_altitude_change(nw_coast *coast, nw_fix_tests *tests, float change_m)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_altitude_detector *detector = &coast->integrity.altitude;
    float duration_s = detector->last_age_s;
    int is_comparable = !tests->step.is_break && duration_s <= thresholds->max_step_duration_s;
    if (!is_comparable)
        detector->climb_mps = 0.0f;
    float residual_m = change_m - detector->climb_mps * duration_s;
    if (abs_float(detector->offset_m + residual_m) <
        abs_float(detector->offset_m) / thresholds->altitude_conclusive_ratio)
        detector->offset_m = residual_m = change_m = 0.0f;
    if (!is_comparable)
        return;
    float gate_m = thresholds->altitude_scale *
                   (thresholds->min_altitude_gate_m + thresholds->manoeuvre_mps2 * duration_s * duration_s +
                    thresholds->altitude_gate_radii * (detector->last_radius95_m + tests->step.radius95_m));
    float ratio = abs_float(residual_m) / gate_m;
    detector->tested_duration_s += duration_s;
    if (ratio <= 1.0f)
        detector->climb_mps = change_m / duration_s;
    else if (detector->offset_m != 0.0f || (ratio > thresholds->altitude_conclusive_ratio &&
                                            detector->tested_duration_s > thresholds->cold_start_duration_s))
        detector->offset_m += residual_m;
    record_result(tests, TEST_ALTITUDE, ratio > 1.0f);
}

/* A vessel's altitude against its own mean. */
OPTIMIZE_SIZE static void test_height(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_altitude_detector *detector = &coast->integrity.altitude;
    const nw_increment *step = &tests->step;
    if (step->duration_s > thresholds->min_transport_gap_s)
        detector->height_duration_s = 0.0f;
    float change_m = coast->inputs.altitude_m - detector->mean_height_m,
          time_constant_s = thresholds->max_step_duration_s;
    if (detector->height_duration_s >= thresholds->cold_start_duration_s) {
        time_constant_s = thresholds->height_time_constant_s;
        if (abs_float(change_m) >
            coast->profile->max_height_change_m + thresholds->altitude_gate_radii * step->radius95_m)
            tests->failed |= TEST_HEIGHT;
    }
    float period_s = nw_min(step->duration_s, thresholds->max_step_duration_s);
    detector->height_duration_s += period_s;
    detector->mean_height_m += change_m * period_s / nw_min(detector->height_duration_s, time_constant_s);
}

COMPACT static void test_altitude(nw_coast *coast, nw_fix_tests *tests)
{
    nw_altitude_detector *detector = &coast->integrity.altitude;
    const nw_increment *step = &tests->step;
    /* A degraded solution can be two-dimensional, with an altitude that is only assumed. */
    if (coast->inputs.has_altitude && !step->is_degraded) {
        if (is_positive(coast->profile->max_height_change_m) && is_positive(step->duration_s))
            test_height(coast, tests);
        if (!step->is_stale) {
            if (detector->has_last && is_positive(detector->last_age_s))
                test_altitude_change(coast, tests, coast->inputs.altitude_m - detector->last_m);
            detector->has_last = 1;
            detector->last_m = coast->inputs.altitude_m;
            detector->last_radius95_m = step->radius95_m;
            detector->last_age_s = 0.0f;
        }
    }
    if (detector->offset_m != 0.0f) {
        tests->failed |= TEST_ALTITUDE;
        tests->conclusive |= TEST_ALTITUDE;
    }
}

COMPACT nw_status nw_coast_set_altitude(nw_coast *coast, float altitude_m)
{
    if (exceeds_magnitude(altitude_m, MAX_ALTITUDE_M))
        return NW_BAD_INPUT;
    coast->optional_detectors[NW_ALTITUDE_DETECTOR] = test_altitude;
    coast->inputs.has_altitude = (uint8_t)is_known(altitude_m);
    coast->inputs.altitude_m = altitude_m;
    return NW_OK;
}

/* ---- The receiver's flags. ---- */

/* A flag that was set when an operator accepted a fix is ignored from then on. */
COMPACT static void test_flag(nw_coast *coast, nw_fix_tests *tests, uint32_t test, unsigned flag)
{
    if (coast->inputs.flags & flag && !(coast->integrity.accepted_tests & test))
        nw_record_failure(coast, tests, test, STATUS_PERIOD_S);
    else
        tests->passed |= test;
}

COMPACT static void test_status(nw_coast *coast, nw_fix_tests *tests)
{
    if (coast->inputs.flags & (NW_SPOOFING | NW_NO_SPOOFING))
        test_flag(coast, tests, TEST_SPOOFING_FLAG, NW_SPOOFING);
    test_flag(coast, tests, TEST_INTEGRITY_FLAG, NW_UNSAFE);
    record_result(tests, TEST_NO_SOLUTION, coast->inputs.flags & NW_NO_SOLUTION);
}

COMPACT nw_status nw_coast_set_status(nw_coast *coast, unsigned used_count, unsigned flags)
{
    if (!coast->model)
        return NW_WRONG_KIND;
    if (flags >= 2 * NW_JAMMING)
        return NW_BAD_INPUT;
    coast->optional_detectors[NW_STATUS_DETECTOR] = test_status;
    coast->inputs.flags = (uint8_t)flags;
    coast->inputs.has_few_satellites =
        used_count && (float)used_count < coast->thresholds->min_nominal_satellite_count;
    return NW_OK;
}

/* ---- The clock and the latency. ---- */

OPTIMIZE_SIZE static int is_leap_correction(const nw_coast *coast, float step_s)
{
    const nw_thresholds *thresholds = coast->thresholds;
    const nw_integrity *integrity = &coast->integrity;
    /* The last test is of the distance to a whole number, as an angle. */
    return integrity->hypotheses.acquisition_age_s < thresholds->leap_second_window_s &&
           abs_float(integrity->leap_correction_s + step_s) <= thresholds->max_leap_seconds_s &&
           nw_to_unit_vector(360 * step_s).x > nw_to_unit_vector(360 * WHOLE_SECOND_TOLERANCE_S).x;
}

OPTIMIZE_SIZE static void add_clock_step(nw_coast *coast, float step_s)
{
    nw_integrity *integrity = &coast->integrity;
    if (abs_float(integrity->clock_offset_s + step_s) <= nw_min(abs_float(step_s) / 2, STEP_SIZE_TOLERANCE_S))
        integrity->clock_offset_s = 0.0f;
    else if (abs_float(integrity->leap_correction_s + step_s) < WHOLE_SECOND_TOLERANCE_S)
        integrity->leap_correction_s = 0.0f;
    else if (is_leap_correction(coast, step_s))
        integrity->leap_correction_s += step_s;
    else
        integrity->clock_offset_s += step_s;
    coast->inputs.has_clock_step = coast->is_reset_pending = 1;
}

COMPACT static void test_timing(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    record_result(tests, TEST_CLOCK,
                  abs_float(coast->integrity.clock_offset_s) > thresholds->max_clock_offset_s);
    record_result(tests, TEST_LATENCY, coast->inputs.late_s > thresholds->max_latency_s);
}

COMPACT nw_status nw_coast_set_timing(nw_coast *coast, float clock_step_s, float late_s)
{
    if (!coast->model)
        return NW_WRONG_KIND;
    if (!(late_s >= 0.0f && abs_float(clock_step_s) + late_s < MAX_DURATION_S))
        return NW_BAD_INPUT;
    coast->optional_detectors[NW_TIMING_DETECTOR] = test_timing;
    coast->inputs.late_s = late_s;
    if (clock_step_s != 0.0f)
        add_clock_step(coast, clock_step_s);
    return NW_OK;
}
