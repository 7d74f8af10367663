/* The corrected position: the reported motion without its jumps and slides. See integrity/offset_track.py.
 * MIT licence. */
#include "nw_integrity.h"

#define MERIDIAN_CONVERGENCE_SCALE_M 2e6f
#define SLIDE_REVERSAL_NOMINAL_RATIO 1.75f
#define SLIDE_REVERSAL_RATIO_TOLERANCE 1.25f
#define GAP_RATIO_OUTSIDE_BOUND 3.0f
#define GAP_RATIO_INSIDE_BOUND 10.0f

/* Returns whether a jump leads back along a slide, by between a half and three times its measured length. */
OPTIMIZE_SIZE static int undoes_slide(const nw_offset_track *offset, const nw_increment *step,
                                      nw_xy remaining_m)
{
    nw_xy slide_m = subtract_xy(remaining_m, step->jump_m);
    return step->is_break && offset->slide_m >= MAX_REMAINING_FRACTION * offset->peak_m &&
           nw_compute_norm(add_scaled_xy(step->jump_m, slide_m, SLIDE_REVERSAL_NOMINAL_RATIO)) <
               SLIDE_REVERSAL_RATIO_TOLERANCE * nw_compute_norm(slide_m);
}

COMPACT float nw_compute_offset_tolerance_m(const nw_coast *coast)
{
    const nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    float drift_ratio = coast->thresholds->offset_drift_ratio + offset->peak_m / MERIDIAN_CONVERGENCE_SCALE_M;
    return offset->noise_m + drift_ratio * offset->path_length_m;
}

OPTIMIZE_SIZE static float compute_reversal_tolerance_m(const nw_coast *coast, const nw_fix_tests *tests)
{
    const nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    int is_within_gate = tests->reference.is_within_gate;
    float tolerance_m = nw_compute_offset_tolerance_m(coast);
    if (is_within_gate)
        tolerance_m += offset->gap_error_m;
    tolerance_m = nw_min(tolerance_m, MAX_REMAINING_FRACTION * offset->peak_m);
    if (is_within_gate && offset->jump_count > 1 && (tests->step.is_jump || tests->step.follows_jump) &&
        offset->last_jump_m > MAX_REMAINING_FRACTION * offset->peak_m)
        tolerance_m += 2 * offset->independent_speed_mps * offset->age_s;
    return tolerance_m;
}

/* After an offset ends in a gap, the fix is on the reference track and the corrected position is not. */
OPTIMIZE_SIZE static int has_reversed_in_gap(const nw_coast *coast, const nw_reference_offset *reference)
{
    const nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    float corrected_m = nw_compute_distance_m(&coast->outage.estimate.position, &offset->corrected.position);
    float ratio = corrected_m > reference->bound_m ? GAP_RATIO_OUTSIDE_BOUND : GAP_RATIO_INSIDE_BOUND;
    return ratio * reference->distance_m < corrected_m;
}

OPTIMIZE_SIZE static void update_errors(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    const nw_increment *step = &tests->step;
    if (!offset->jump_count)
        offset->jump_count = 1;
    else if (step->is_jump || step->is_reacquisition)
        offset->jump_count = 2;
    if (step->is_jump)
        offset->last_jump_m = nw_load_norm(&step->jump_m);
    nw_update_max(&offset->benign_offset_m, tests->benign_offset_m);
    if (tests->failed & TEST_VELOCITY) {
        nw_update_max(&offset->noise_m, tests->velocity_gate_m);
        offset->slide_m += nw_load_norm(&tests->offset_m);
    }
    if (step->is_gap) {
        offset->gap_error_m += nw_min(step->gate_m, tests->reference.gate_m);
    } else if (step->is_break || step->follows_jump) {
        float noise_mps =
            nw_max(step->duration_s, 1.0f) * coast->thresholds->max_independent_motion_noise_mps;
        nw_update_max(&offset->independent_speed_mps, nw_load_norm(&step->velocity_change_mps) - noise_mps);
        if (step->is_break)
            offset->noise_m = nw_compute_norm(make_xy(offset->noise_m, step->gate_m));
    }
}

OPTIMIZE_SIZE static void restart_from_reference(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    offset->corrected.position = coast->outage.estimate.position;
    offset->gap_error_m = tests->reference.gate_m;
}

COMPACT void nw_add_offset_increment(nw_coast *coast, const nw_fix_tests *tests)
{
    nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    const nw_increment *step = &tests->step;
    const nw_reference_offset *reference = &tests->reference;
    if (step->is_reacquisition) {
        restart_from_reference(coast, tests);
    } else {
        nw_move_position(&offset->corrected, subtract_xy(step->displacement_m, tests->offset_m));
        offset->path_length_m += nw_load_norm(&step->expected_m);
    }
    update_errors(coast, tests);
    int ends_gap = step->is_gap && !step->is_reacquisition;
    if (ends_gap) {
        if (!step->is_break) {
            offset->is_reversed |= reference->is_within_gate && has_reversed_in_gap(coast, reference);
            return;
        }
        /* The corrected position did not follow the jump, so it is put where that would lead. */
        restart_from_reference(coast, tests);
    } else if (!(tests->failed & OFFSET_TESTS || (step->follows_jump && !offset->is_reversed))) {
        return;
    }
    nw_xy remaining_m = nw_compute_offset_m(&offset->corrected.position, &step->position);
    float size_m = nw_compute_norm(remaining_m);
    offset->is_reversed = ends_gap
                              ? reference->is_within_gate && size_m < MAX_REMAINING_FRACTION * offset->peak_m
                              : size_m < compute_reversal_tolerance_m(coast, tests) ||
                                    (reference->is_within_gate && undoes_slide(offset, step, remaining_m));
    if (offset->is_reversed)
        return;
    nw_update_max(&offset->peak_m, size_m);
    offset->is_conclusive |= is_positive(tests->benign_offset_m) && size_m > offset->benign_offset_m;
}
