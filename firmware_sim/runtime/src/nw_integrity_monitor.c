/* Runs the detectors on a fix, and turns the live hypotheses into a verdict. See integrity/monitor.py. MIT
 * licence. */
#include "nw_integrity.h"

#define ASSUMED_RADIUS_M 10.3847f /* an HDOP of 2 */

COMPACT void nw_record_failure(const nw_coast *coast, nw_fix_tests *tests, uint32_t test, float onset_age_s)
{
    tests->failed |= test;
    if (!(coast->integrity.hypotheses.live & test))
        nw_update_max(&tests->rollback_age_s, onset_age_s);
}

OPTIMIZE_SIZE static void start_increment(nw_coast *coast, nw_increment *step, const nw_fix *fix)
{
    step->position.lat_e7 = fix->lat_e7;
    step->position.lon_e7 = fix->lon_e7;
    step->is_placeholder = !(fix->lat_e7 | fix->lon_e7);
    step->radius95_m = ASSUMED_RADIUS_M;
    if (fix->radius95_m >= 0.0f) {
        step->radius95_m = fix->radius95_m;
        step->is_precise = coast->inputs.flags & NW_OWN_ACCURACY;
    }
    step->reported_speed_mps = fix->speed_mps >= 0.0f ? fix->speed_mps : UNKNOWN;
    step->interval_s = coast->integrity.fix_age_s;
    coast->integrity.fix_age_s = 0.0f;
}

/* Adds the time since the previous fix to each age of the detectors and the hypotheses. */
OPTIMIZE_SIZE static void advance_ages(nw_coast *coast, float interval_s)
{
#define AGE(member) offsetof(nw_integrity, member) / sizeof(float)
    static const uint8_t word_offsets[] = {
        AGE(hypotheses.track_age_s), AGE(hypotheses.acquisition_age_s), AGE(hypotheses.offset.age_s),
        AGE(track.last_age_s),       AGE(track.velocity_age_s),         AGE(velocity.onset_age_s),
        AGE(circle.onset_age_s),     AGE(circle.sample_age_s),          AGE(acceleration.checkpoint_age_s),
        AGE(speed_onset_age_s),      AGE(altitude.last_age_s)};
#undef AGE
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    for (size_t i = 0; i < ARRAY_LENGTH(word_offsets); i++)
        ((float *)(void *)&coast->integrity)[word_offsets[i]] += interval_s;
    for (size_t i = 0; i < NW_REACQUISITION_COUNT; i++)
        hypotheses->reacquisitions[i].age_s += interval_s;
    if (interval_s > coast->thresholds->min_transport_gap_s) /* the receiver can have started cold */
        hypotheses->acquisition_age_s = 0.0f;
}

OPTIMIZE_SIZE static void run_detectors(nw_coast *coast, nw_fix_tests *tests)
{
    static nw_detector *const detectors[] = {nw_test_jump,   nw_test_reacquisition, nw_test_velocity,
                                             nw_test_frozen, nw_test_acceleration,  nw_test_circle,
                                             nw_test_speed,  nw_test_reference};
    for (size_t i = 0; i < ARRAY_LENGTH(detectors); i++)
        detectors[i](coast, tests);
    for (size_t i = 0; i < NW_OPTIONAL_DETECTOR_COUNT; i++)
        if (coast->optional_detectors[i])
            coast->optional_detectors[i](coast, tests);
}

/* The operator confirmed the fix, so each condition that fails a test of `live` is nominal. */
OPTIMIZE_SIZE static void reset_detectors(nw_coast *coast, uint32_t live)
{
    nw_integrity *integrity = &coast->integrity;
    integrity->accepted_tests |= live;
    if (live & TEST_VELOCITY)
        nw_zero_memory(&integrity->velocity, sizeof integrity->velocity);
    if (live & TEST_REPEATED_SOLUTION) {
        integrity->repetition.holds_at_rest = 1;
        integrity->repetition.repeated_s = 0.0f;
        integrity->repetition.resolution_m = INFINITE;
    }
    integrity->acceleration.has_checkpoint = 0;
    integrity->circle.circle_speed_mps = integrity->circle.turn_rate_deg_s = integrity->circle.arc_deg = 0.0f;
    integrity->clock_offset_s = integrity->altitude.offset_m = integrity->altitude.height_duration_s = 0.0f;
    nw_zero_memory(&integrity->reference, sizeof integrity->reference);
    if (coast->aiding)
        coast->aiding->accept_fix(coast);
    if (coast->signal_hooks)
        coast->signal_hooks->accept_fix(coast);
}

OPTIMIZE_SIZE static void accept_fix(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_integrity *integrity = &coast->integrity;
    nw_hypotheses *hypotheses = &integrity->hypotheses;
    if (hypotheses->live) {
        nw_add_reacquisition(coast, &tests->reference); /* the fault can be about to end */
        nw_continue_track(&integrity->track, &tests->step);
        nw_reset_stale_filter(&integrity->track.stale_filter);
        coast->has_track = coast->checkpoint_count = 0;
    }
    reset_detectors(coast, hypotheses->live);
    nw_end_hypotheses(hypotheses, hypotheses->live, NW_BY_OPERATOR);
    nw_zero_memory(&hypotheses->offset, sizeof hypotheses->offset);
    hypotheses->rejecting = coast->accepts_next_fix = 0;
    nw_update_max(&hypotheses->track_age_s, coast->thresholds->cold_start_duration_s);
}

/* Sets coast->verdict, and learns from a trusted fix. `tests` is zero on entry. */
COMPACT void nw_process_fix(nw_coast *coast, nw_fix_tests *tests, const nw_fix *fix)
{
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    nw_increment *step = &tests->step;
    nw_xy course = nw_to_unit_vector(fix->course_deg);
    uint32_t was_live = hypotheses->live, was_conclusive = hypotheses->conclusive;
    start_increment(coast, step, fix);
    advance_ages(coast, step->interval_s);
    nw_add_track_fix(coast, step, course);
    if (!hypotheses->offset.is_set)
        step->is_reacquisition = step->is_gap || (step->is_break && was_live);
    run_detectors(coast, tests);
    if (tests->failed || was_live || step->is_reacquisition) {
        if (is_positive(tests->rollback_age_s)) {
            nw_roll_back(coast, tests->rollback_age_s);
            tests->reference.exists = 0;
        }
        nw_measure_reference(coast, tests);
        nw_process_results(coast, tests);
    }
    if (coast->accepts_next_fix && !step->is_placeholder)
        accept_fix(coast, tests);
    hypotheses->revision += hypotheses->live != was_live || hypotheses->conclusive != was_conclusive;
    coast->verdict = (uint8_t)nw_get_verdict(hypotheses);
    if (hypotheses->live)
        return;
    nw_update_max(&hypotheses->track_age_s, 0.0f);
    nw_survey_reference(coast, step);
    /* Nothing learns from a position that can be freezing. */
    if (!coast->has_track || !(step->is_stale || step->is_sudden_stop))
        nw_learn_fix(coast, &step->position, step->radius95_m,
                     step->has_velocity_fault ? UNKNOWN : fix->speed_mps, course);
}
