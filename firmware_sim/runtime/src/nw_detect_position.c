/* The tests of one fix's position. See integrity/detectors: jump.py, reacquisition.py and
 * reference.py. MIT licence. */
#include "nw_integrity.h"

#define REFERENCE_ONSET_RATIO 0.5f

COMPACT void nw_test_jump(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_increment *step = &tests->step;
    if (!step->is_break || step->is_reacquisition)
        return;
    float jump_m = nw_load_norm(&step->jump_m), onset_age_s = 0.0f;
    tests->offset_m = step->jump_m;
    tests->benign_offset_m = step->multipath_m;
    /* A fix that froze at rest cannot be told from a position hold, until it returns already under way. */
    float hold_s = nw_min(step->hold_duration_s, coast->thresholds->max_hold_duration_s);
    if (jump_m < nw_compute_max_displacement_m(coast, step->speed_mps, hold_s)) {
        tests->follows_hold = 1;
        onset_age_s = step->duration_s + hold_s;
        if (nw_load_norm(&step->velocity_change_mps) > coast->thresholds->static_mode_speed_mps)
            tests->benign_offset_m = nw_max(jump_m + step->gate_m, step->multipath_m);
    }
    nw_record_failure(coast, tests, TEST_JUMP, onset_age_s);
}

COMPACT void nw_test_reacquisition(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_increment *step = &tests->step;
    const nw_reference_offset *reference = &tests->reference;
    if (!step->is_reacquisition)
        return;
    nw_measure_reference(coast, tests);
    float gate_m = coast->thresholds->reacquisition_scale * reference->gate_m,
          benign_offset_m = step->noise_m;
    if (step->is_break && !reference->is_reachable) /* this fails even inside the gate */
        gate_m = 0.0f;
    else
        benign_offset_m += 2 * reference->distance_m;
    if (reference->distance_m > nw_max(gate_m, step->radius95_m)) {
        tests->offset_m = reference->offset_m;
        tests->benign_offset_m = benign_offset_m;
        nw_record_failure(coast, tests, TEST_REACQUISITION, 0.0f);
    }
}

COMPACT int nw_is_reference_known(const nw_coast *coast)
{
    return coast->integrity.reference.survey_duration_s >= coast->thresholds->survey_duration_s;
}

COMPACT void nw_test_reference(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_reference_detector *detector = &coast->integrity.reference;
    const nw_increment *step = &tests->step;
    if (!nw_is_reference_known(coast))
        return;
    float distance_m = nw_compute_distance_m(&detector->mean.position, &step->position);
    float gate_m = thresholds->reference_accuracy_m + thresholds->reference_fix_radii * step->radius95_m;
    detector->onset_age_s += step->interval_s;
    if (distance_m < REFERENCE_ONSET_RATIO * gate_m)
        detector->onset_age_s = 0.0f;
    if (distance_m > gate_m + thresholds->multipath_radii * step->radius95_m)
        tests->rejecting |= TEST_REFERENCE;
    tests->reference_gate_m = gate_m;
    if (distance_m > gate_m)
        nw_record_failure(coast, tests, TEST_REFERENCE, detector->onset_age_s);
    else
        tests->passed |= TEST_REFERENCE;
}

/* The survey of a fixed antenna is the mean of the trusted fixes, weighted by their inverse variance. */
COMPACT void nw_survey_reference(nw_coast *coast, const nw_increment *step)
{
    nw_reference_detector *detector = &coast->integrity.reference;
    if (coast->vehicle != NW_FIXED || nw_is_reference_known(coast))
        return;
    if (detector->survey_weight == 0.0f)
        detector->mean.position = step->position;
    float weight = 1.0f / (step->radius95_m * step->radius95_m);
    detector->survey_weight += weight;
    nw_xy offset_m = nw_compute_offset_m(&detector->mean.position, &step->position);
    nw_move_position(&detector->mean, scale_xy(offset_m, weight / detector->survey_weight));
    if (!step->is_degraded)
        detector->survey_duration_s += nw_min(step->duration_s, coast->thresholds->max_step_duration_s);
}

COMPACT nw_status nw_coast_set_reference(nw_coast *coast, uint32_t time_ms, int32_t lat_e7, int32_t lon_e7)
{
    nw_reference_detector *detector = &coast->integrity.reference;
    if (!coast->model)
        return NW_WRONG_KIND;
    if (coast->vehicle != NW_FIXED || !is_valid_position(lat_e7, lon_e7))
        return NW_BAD_INPUT;
    detector->mean.position.lat_e7 = lat_e7;
    detector->mean.position.lon_e7 = lon_e7;
    detector->survey_duration_s = INFINITE;
    if (!coast->has_track) { /* it is the first trusted fix */
        coast->now_ms = time_ms + coast->clock_offset_ms;
        nw_learn_fix(coast, &detector->mean.position, coast->thresholds->reference_accuracy_m, 0.0f,
                     make_xy(UNKNOWN, UNKNOWN));
    }
    return NW_OK;
}
