/* The live fault hypotheses: each failed test opens one, and only evidence ends it. See integrity:
 * hypotheses.py and state_machine.py. MIT licence. */
#include "nw_integrity.h"

#define REACQUISITION_BOUND_RATIO 2.0f
#define UNDO_OFFSET_RATIO 1.5f
#define NOT_NOMINAL (-INFINITE) /* in nominal_durations_s */

#define FOR_EACH_REACQUISITION(each, hypotheses)                                                             \
    for (nw_reacquisition *each = (hypotheses)->reacquisitions;                                              \
         each < (hypotheses)->reacquisitions + NW_REACQUISITION_COUNT; each++)

COMPACT nw_verdict nw_get_verdict(const nw_hypotheses *hypotheses)
{
    const nw_offset_track *offset = &hypotheses->offset;
    if ((offset->is_conclusive && !offset->is_ambiguous) || hypotheses->rejecting)
        return NW_REJECTED;
    return hypotheses->live ? NW_SUSPECT : NW_TRUSTED;
}

/* Records a fix that is trusted only because it lies within the bound of the reference track. It replaces an
 * entry that has expired, or else the one with the smallest bound. */
COMPACT void nw_add_reacquisition(nw_coast *coast, const nw_reference_offset *reference)
{
    nw_reacquisition *smallest = coast->integrity.hypotheses.reacquisitions;
    FOR_EACH_REACQUISITION (each, &coast->integrity.hypotheses) {
        if (each->age_s >= coast->thresholds->tentative_duration_s)
            each->bound_m = 0.0f;
        if (each->bound_m < smallest->bound_m)
            smallest = each;
    }
    if (reference->bound_m > smallest->bound_m) {
        smallest->offset_m = reference->offset_m;
        smallest->bound_m = reference->bound_m;
        smallest->age_s = 0.0f;
    }
}

/* Returns the distance from the reference track of `each` to a position that is `offset_m` from its fix.
 * It is infinite if `each` had expired when the offset began. */
COMPACT static float measure_return_m(const nw_coast *coast, const nw_reacquisition *each, nw_xy offset_m)
{
    if (each->age_s - coast->integrity.hypotheses.offset.age_s >= coast->thresholds->tentative_duration_s)
        return INFINITE;
    return nw_compute_norm(add_xy(each->offset_m, offset_m));
}

/* A receiver that filters its position takes several fixes to jump back. */
OPTIMIZE_SIZE static int completes_reversal(const nw_hypotheses *hypotheses, const nw_increment *step)
{
    return step->follows_jump && nw_compute_norm(add_xy(hypotheses->remaining_offset_m, step->jump_m)) <
                                     MAX_REMAINING_FRACTION * nw_load_norm(&hypotheses->remaining_offset_m);
}

/* Returns whether this jump leads from a fix that returned outside its bound back to the reference track. */
OPTIMIZE_SIZE static int undo_reacquisition(nw_coast *coast, const nw_increment *step)
{
    FOR_EACH_REACQUISITION (each, &coast->integrity.hypotheses)
        if (measure_return_m(coast, each, step->jump_m) < each->bound_m &&
            nw_load_norm(&each->offset_m) > UNDO_OFFSET_RATIO * each->bound_m) {
            each->bound_m = 0.0f;
            return 1;
        }
    return 0;
}

/* Returns whether the reference track, and not the reported track, can be the false one. */
OPTIMIZE_SIZE static int is_ambiguous(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    const nw_increment *step = &tests->step;
    if (hypotheses->track_age_s - hypotheses->offset.age_s < coast->thresholds->cold_start_duration_s ||
        (step->is_break && coast->inputs.has_clock_step) ||
        (tests->follows_hold && !step->is_velocity_reported))
        return 1;
    nw_xy offset_m = nw_compute_offset_m(&hypotheses->offset.corrected.position, &step->position);
    FOR_EACH_REACQUISITION (each, hypotheses)
        if (measure_return_m(coast, each, offset_m) < REACQUISITION_BOUND_RATIO * each->bound_m)
            return 1;
    return 0;
}

COMPACT static int is_cold_start(const nw_coast *coast, const nw_increment *step)
{
    const nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    float age_s = nw_min(hypotheses->track_age_s, hypotheses->acquisition_age_s);
    return !step->is_gap &&
           (step->follows_degraded ? age_s : 2 * age_s) < coast->thresholds->cold_start_duration_s;
}

OPTIMIZE_SIZE static void start_offset_track(nw_coast *coast, const nw_increment *step)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    offset->is_set = 1;
    offset->age_s = 0.0f;
    offset->corrected.position = step->start;
    if (coast->integrity.hypotheses.track_age_s < thresholds->first_fix_duration_s) {
        offset->benign_offset_m = thresholds->max_offset_m;
        offset->follows_stored_position = 1;
    } else if (is_cold_start(coast, step)) {
        offset->benign_offset_m = thresholds->cold_start_offset_m;
        if (step->is_precise)
            offset->benign_offset_m =
                nw_min(thresholds->cold_start_radii * step->start_radius95_m, offset->benign_offset_m);
    }
}

OPTIMIZE_SIZE static void update_offset(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    uint32_t has_failed = tests->failed & OFFSET_TESTS;
    if (!offset->is_set) {
        if (!has_failed)
            return;
        offset->follows_stored_position = (uint8_t)tests->follows_hold;
        start_offset_track(coast, &tests->step);
        if (tests->step.is_break && (completes_reversal(&coast->integrity.hypotheses, &tests->step) ||
                                     undo_reacquisition(coast, &tests->step))) {
            offset->is_reversed = 1;
            return;
        }
    }
    nw_add_offset_increment(coast, tests);
    if (has_failed && !offset->is_reversed)
        offset->is_ambiguous = (uint8_t)is_ambiguous(coast, tests);
}

OPTIMIZE_SIZE static void open_hypotheses(nw_coast *coast, const nw_fix_tests *tests, uint32_t failed)
{
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    const nw_increment *step = &tests->step;
    if (step->is_degraded || step->follows_degraded || is_cold_start(coast, step))
        hypotheses->degraded |= failed & ~hypotheses->live;
    hypotheses->live |= failed;
    hypotheses->rejecting = failed & tests->rejecting;
    hypotheses->conclusive |= failed & (tests->conclusive | TEST_REFERENCE | TEST_CLOCK);
    if (hypotheses->offset.is_conclusive)
        hypotheses->conclusive |= hypotheses->live & OFFSET_TESTS;
}

/* Returns the tests whose evidence of nominal signals or fixes has lasted long enough. */
OPTIMIZE_SIZE static uint32_t update_nominal_durations(nw_coast *coast, const nw_fix_tests *tests,
                                                       uint32_t candidates)
{
    const nw_thresholds *thresholds = coast->thresholds;
    uint32_t nominal = tests->passed & SIGNAL_TESTS, lasting = 0;
    if (!(tests->step.is_degraded || tests->step.is_gap))
        nominal |= ~(uint32_t)SIGNAL_TESTS;
    float *duration_s = coast->integrity.hypotheses.nominal_durations_s;
    for (uint32_t test = 1; test < 1u << NW_TEST_COUNT; test <<= 1, duration_s++) {
        if (!(test & nominal & candidates)) {
            *duration_s = NOT_NOMINAL;
            continue;
        }
        *duration_s = nw_clamp_negative(*duration_s + tests->step.interval_s);
        if (*duration_s >= *(test & SIGNAL_TESTS ? &thresholds->nominal_signal_duration_s
                                                 : &thresholds->nominal_fix_duration_s))
            lasting |= test;
    }
    return lasting;
}

/* Returns the tests for whose domain this fix reverses the fault. */
OPTIMIZE_SIZE static uint32_t find_reversals(const nw_hypotheses *hypotheses, const nw_fix_tests *tests)
{
    const nw_reference_offset *reference = &tests->reference;
    const uint32_t motion_tests = ~(uint32_t)(OFFSET_TESTS | MEASUREMENT_TESTS | SIGNAL_TESTS);
    uint32_t reversed = hypotheses->offset.is_reversed ? OFFSET_TESTS : 0;
    if (!reference->exists || reference->is_within_gate)
        reversed |= tests->passed & MEASUREMENT_TESTS;
    if (reference->is_within_gate && (tests->step.is_break || hypotheses->was_stale))
        reversed |= 2 * reference->distance_m < hypotheses->last_distance_m ? motion_tests : tests->reversed;
    return reversed;
}

/* Ends the live hypotheses of `tests`. */
COMPACT void nw_end_hypotheses(nw_hypotheses *hypotheses, uint32_t tests, nw_cleared_by cleared_by)
{
    if (hypotheses->live & tests)
        hypotheses->cleared_by = (uint8_t)cleared_by;
    hypotheses->live &= ~tests;
    hypotheses->conclusive &= ~tests;
    hypotheses->degraded &= ~tests;
}

/* Returns whether it is too soon to conclude that an offset of `offset_m` is benign and will not reverse. */
OPTIMIZE_SIZE static int can_still_reverse(const nw_coast *coast, float offset_m)
{
    const nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    return !offset->follows_stored_position && offset->age_s < coast->thresholds->max_multipath_duration_s &&
           offset->age_s * coast->thresholds->min_detectable_drag_mps < offset_m;
}

/* The transition table of state_machine.py. `candidates` are the live tests that did not fail. */
OPTIMIZE_SIZE static void apply_evidence(nw_coast *coast, const nw_fix_tests *tests, uint32_t candidates,
                                         float offset_m)
{
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    uint32_t nominal = update_nominal_durations(coast, tests, candidates);
    uint32_t weak = candidates & ~(hypotheses->conclusive | SIGNAL_TESTS);
    if (can_still_reverse(coast, offset_m))
        weak &= ~(uint32_t)OFFSET_TESTS;
    /* The reference position is evidence only if it is accurate enough to tell the two tracks apart. */
    if (tests->passed & TEST_REFERENCE) {
        uint32_t confirmed =
            tests->reference_gate_m < hypotheses->offset.peak_m ? CONFIRMABLE_TESTS : TEST_REFERENCE;
        nw_end_hypotheses(hypotheses, candidates & confirmed, NW_BY_REFERENCE);
    }
    nw_end_hypotheses(hypotheses, candidates & find_reversals(hypotheses, tests), NW_BY_OFFSET_REVERSED);
    uint32_t clearable = weak & hypotheses->degraded;
    if (!tests->reference.exists || tests->reference.is_within_bound) {
        nw_end_hypotheses(hypotheses, weak, NW_BY_WITHIN_BOUND);
        clearable |= SIGNAL_TESTS;
    }
    nw_end_hypotheses(hypotheses, nominal & clearable, NW_BY_SIGNALS_NOMINAL);
}

/* Returns whether the evidence that ended the last hypothesis shows the fix to be the true one. */
OPTIMIZE_SIZE static int is_verified(const nw_hypotheses *hypotheses, const nw_increment *step,
                                     float offset_m)
{
    const nw_offset_track *offset = &hypotheses->offset;
    return hypotheses->cleared_by == NW_BY_REFERENCE || (hypotheses->cleared_by == NW_BY_OFFSET_REVERSED &&
                                                         offset->is_set && offset_m < step->multipath_m);
}

COMPACT void nw_process_results(nw_coast *coast, nw_fix_tests *tests)
{
    nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    const nw_increment *step = &tests->step;
    const nw_reference_offset *reference = &tests->reference;
    uint8_t is_stale = step->is_stale | step->is_placeholder;
    uint32_t failed = tests->failed;
    if (step->is_gap && step->duration_s > coast->thresholds->min_transport_gap_s)
        hypotheses->acquisition_age_s = 0.0f;
    if (reference->exists && !is_stale)
        update_offset(coast, tests);
    /* A jump is no fault if it reverses the offset, or if there is no trusted fix to be offset from. */
    if (!reference->exists || (step->is_break && hypotheses->offset.is_reversed))
        failed &= ~(uint32_t)OFFSET_TESTS;
    open_hypotheses(coast, tests, failed);
    uint32_t was_doubted = hypotheses->live;
    nw_xy remaining_m = make_xy(0.0f, 0.0f);
    if (hypotheses->offset.is_set)
        remaining_m = nw_compute_offset_m(&hypotheses->offset.corrected.position, &step->position);
    float offset_m = nw_compute_norm(remaining_m);
    apply_evidence(coast, tests, hypotheses->live & ~failed, offset_m);
    if (!hypotheses->live &&
        (step->is_reacquisition || (was_doubted && !is_verified(hypotheses, step, offset_m))))
        nw_add_reacquisition(coast, reference);
    if (hypotheses->live & OFFSET_TESTS)
        remaining_m = make_xy(0.0f, 0.0f);
    else
        nw_zero_memory(&hypotheses->offset, sizeof hypotheses->offset);
    hypotheses->remaining_offset_m = remaining_m;
    hypotheses->last_distance_m = reference->distance_m;
    hypotheses->was_stale = is_stale;
}
