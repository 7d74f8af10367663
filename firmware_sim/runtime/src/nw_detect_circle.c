/* A spoofer's circle. See integrity/detectors/circle.py. MIT licence. */
#include "nw_integrity.h"

#define SPEED_STEP_RATIO 3.0f
#define MIN_TURN_RATE_DEG_S 1.0f
#define TURN_RATE_TOLERANCE 0.2f
#define SMOOTH_SPEED_TOLERANCE 0.0004f
#define MAX_SMOOTH_FRACTION 0.6f
#define MIN_FAST_COUNT 20.0f
#define MIN_EXACT_TURN_RATE_DEG_S 2.0f
#define EXACT_TURN_TOLERANCE_DEG_S 0.15f
#define CONTINUATION_SPEED_TOLERANCE 0.05f

enum { OLDEST, MIDDLE = 2, SECOND_NEWEST, NEWEST };

/* Returns whether this speed has no noise, on a feed whose speed has had noise. */
OPTIMIZE_SIZE static int detect_noise_loss(nw_circle_detector *detector, float speed_mps)
{
    float second_difference_mps =
        speed_mps - 2 * detector->speeds_mps[NEWEST] + detector->speeds_mps[SECOND_NEWEST];
    detector->fast_count += 1.0f;
    if (!(abs_float(second_difference_mps) < SMOOTH_SPEED_TOLERANCE * speed_mps))
        return 0;
    detector->smooth_count += 1.0f;
    return detector->smooth_count < MAX_SMOOTH_FRACTION * (detector->fast_count - MIN_FAST_COUNT);
}

OPTIMIZE_SIZE static int follows_speed_step(const nw_thresholds *thresholds, const float *speeds_mps)
{
    float min_step_mps = SPEED_STEP_RATIO * abs_float(speeds_mps[MIDDLE] - speeds_mps[OLDEST]);
    return nw_max(min_step_mps, thresholds->min_circle_speed_step_mps) <
           abs_float(speeds_mps[NEWEST] - speeds_mps[MIDDLE]);
}

COMPACT static void add_sample(const nw_thresholds *thresholds, nw_circle_detector *detector,
                               const nw_increment *step)
{
    float speed_mps = step->speed_mps, interval_s = detector->sample_age_s, turn_rate_deg_s = 0.0f;
    int has_history = detector->sample_count == NW_CIRCLE_SAMPLE_COUNT, has_lost_noise = 0;
    if (speed_mps > thresholds->min_circle_speed_mps) {
        if (abs_float(speed_mps - nw_load_norm(&detector->velocity_mps)) <
            thresholds->circle_speed_tolerance * speed_mps)
            turn_rate_deg_s =
                nw_compute_phase_deg(nw_multiply(step->velocity_mps, conjugate_xy(detector->velocity_mps))) /
                interval_s;
        has_lost_noise = has_history && detect_noise_loss(detector, speed_mps);
    }
    float deviation_deg_s = abs_float(turn_rate_deg_s - detector->turn_rate_deg_s);
    float tolerance_deg_s = detector->began_with_step
                                ? TURN_RATE_TOLERANCE * abs_float(detector->turn_rate_deg_s)
                                : EXACT_TURN_TOLERANCE_DEG_S;
    float rate_deg_s = abs_float(turn_rate_deg_s);
    if (detector->turn_rate_deg_s != 0.0f && (detector->began_with_step || has_lost_noise) &&
        deviation_deg_s < tolerance_deg_s) {
        detector->arc_deg += rate_deg_s * interval_s;
        if (detector->arc_deg > thresholds->circle_arc_deg)
            detector->circle_speed_mps = speed_mps;
    } else {
        detector->began_with_step = has_history && rate_deg_s > MIN_TURN_RATE_DEG_S &&
                                    follows_speed_step(thresholds, detector->speeds_mps);
        if (!detector->began_with_step && !(has_lost_noise && rate_deg_s > MIN_EXACT_TURN_RATE_DEG_S))
            turn_rate_deg_s = 0.0f;
        detector->turn_rate_deg_s = turn_rate_deg_s;
        detector->arc_deg = abs_float(turn_rate_deg_s) * interval_s;
        detector->onset_age_s = NW_CIRCLE_SAMPLE_COUNT * interval_s;
    }
    nw_copy_memory(detector->speeds_mps, detector->speeds_mps + 1, NEWEST * sizeof(float));
    detector->speeds_mps[NEWEST] = speed_mps;
    detector->sample_count += !has_history;
    detector->velocity_mps = step->velocity_mps;
    detector->sample_age_s = 0.0f;
}

COMPACT void nw_test_circle(nw_coast *coast, nw_fix_tests *tests)
{
    nw_circle_detector *detector = &coast->integrity.circle;
    const nw_increment *step = &tests->step;
    if (is_positive(detector->circle_speed_mps)) {
        if (step->is_break ||
            ((step->is_velocity_reported || step->is_continuous) &&
             abs_float(step->speed_mps / detector->circle_speed_mps - 1.0f) > CONTINUATION_SPEED_TOLERANCE))
            detector->circle_speed_mps = detector->turn_rate_deg_s = detector->arc_deg = 0.0f;
    } else if (detector->sample_age_s >= coast->thresholds->min_velocity_interval_s && !step->is_stale &&
               (!step->is_velocity_reported || is_known(step->reported_speed_mps))) {
        add_sample(coast->thresholds, detector, step);
    }
    if (detector->arc_deg > coast->thresholds->circle_arc_deg)
        nw_record_failure(coast, tests, TEST_CIRCLE, detector->onset_age_s);
}
