/* A constant position, and the placeholder 0° N, 0° E. See integrity/detectors: frozen.py, and jump.py. MIT
 * licence. */
#include "nw_integrity.h"

#define MAX_REST_SPEED_MPS 0.15f
#define MIN_NOISY_REST_S 30.0f

OPTIMIZE_SIZE static void add_new_solution(const nw_thresholds *thresholds, nw_repetition_detector *detector,
                                           const nw_increment *step, float period_s)
{
    detector->holds_at_rest |=
        step->is_continuous & (detector->repeated_s > thresholds->max_repeat_duration_s);
    detector->repeated_s = 0.0f;
    if (step->has_velocity && step->speed_mps < MAX_REST_SPEED_MPS)
        detector->noisy_rest_s += period_s;
    if (nw_is_nonzero(&step->displacement_m))
        detector->resolution_m = nw_min(nw_load_norm(&step->displacement_m), detector->resolution_m);
}

/* The position, altitude and speed all lose their noise. This shows a freeze that begins at rest. */
OPTIMIZE_SIZE static void test_repeated_solution(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_repetition_detector *detector = &coast->integrity.repetition;
    const nw_increment *step = &tests->step;
    float period_s = nw_min(step->interval_s, thresholds->max_repeat_duration_s);
    int is_repeated = step->is_repeated;
    /* A multiplexer can leave a field out of some epochs, which is no change. */
    if (is_known(step->reported_speed_mps)) {
        is_repeated &= step->reported_speed_mps == detector->speed_mps;
        detector->speed_mps = step->reported_speed_mps;
    }
    if (coast->inputs.has_altitude) {
        is_repeated &= coast->inputs.altitude_m == detector->altitude_m;
        detector->altitude_m = coast->inputs.altitude_m;
    }
    if (!is_repeated) {
        add_new_solution(thresholds, detector, step, period_s);
        tests->reversed |= TEST_REPEATED_SOLUTION;
        return;
    }
    detector->repeated_s += period_s;
    /* A receiver that holds its position reports no speed, and so no distance. */
    float hidden_m = 2 * detector->resolution_m;
    if (detector->speed_mps > MAX_REST_SPEED_MPS) /* a lower one can be a simulator's constant at rest */
        hidden_m = nw_min(hidden_m, thresholds->frozen_distance_m);
    if (detector->repeated_s > thresholds->stored_fix_duration_s &&
        ((!detector->holds_at_rest && detector->noisy_rest_s >= MIN_NOISY_REST_S) ||
         detector->repeated_s * detector->speed_mps > hidden_m))
        nw_record_failure(coast, tests, TEST_REPEATED_SOLUTION, detector->repeated_s);
}

COMPACT void nw_test_frozen(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_increment *step = &tests->step;
    uint32_t test = TEST_PLACEHOLDER;
    if (!step->is_placeholder) {
        if (coast->inputs.flags & NW_NO_SOLUTION)
            return;
        if (coast->vehicle != NW_FIXED) /* a timing receiver repeats its surveyed position */
            test_repeated_solution(coast, tests);
        if (!step->is_stale) /* the end of a freeze is tested as the end of an outage is */
            tests->reversed |= TEST_FROZEN;
        if (step->stale_m <= coast->thresholds->frozen_distance_m ||
            step->duration_s < coast->thresholds->max_repeat_duration_s)
            return;
        test = TEST_FROZEN;
    }
    tests->failed |= test;
    if (!step->is_sudden_stop)
        tests->rejecting |= test;
}
