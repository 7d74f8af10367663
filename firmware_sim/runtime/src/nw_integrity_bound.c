/* The reference track, and a radius that holds the vehicle under every live hypothesis. See integrity:
 * reference_track.py and bound.py. MIT licence. */
#include "nw_integrity.h"

#define DISTANCE_MARGIN_RATIO 1.006f

/* Does nothing if tests->reference has been measured. */
COMPACT void nw_measure_reference(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    const nw_outage *outage = &coast->outage;
    const nw_increment *step = &tests->step;
    nw_reference_offset *reference = &tests->reference;
    if (!coast->has_track || reference->exists)
        return;
    nw_advance_outage(coast);
    reference->exists = 1;
    reference->offset_m = nw_compute_offset_m(&outage->estimate.position, &step->position);
    reference->distance_m = nw_load_norm(&reference->offset_m);
    reference->bound_m = outage->radius95_m + step->radius95_m;
    reference->gate_m =
        thresholds->reference_gate_radii * reference->bound_m + thresholds->max_timestamp_error_m;
    float speed_mps = nw_max(nw_get_max_speed_mps(coast), step->speed_mps);
    speed_mps = nw_max(nw_load_norm(&outage->velocity_mps), speed_mps);
    float max_m = nw_compute_max_displacement_m(coast, speed_mps, outage->age_s) +
                  thresholds->multipath_radii * (coast->latest.radius95_m + step->radius95_m);
    reference->is_reachable = nw_compute_distance_m(&coast->latest.position, &step->position) <= max_m;
    reference->is_within_bound = reference->is_reachable & (reference->distance_m <= reference->bound_m);
    reference->is_within_gate = reference->is_reachable & (reference->distance_m <= reference->gate_m);
}

COMPACT static float measure_from_estimate_m(const nw_coast *coast, const nw_coordinates *position)
{
    return DISTANCE_MARGIN_RATIO * nw_compute_distance_m(&coast->outage.estimate.position, position);
}

/* Returns how far the truth can lie outside the coasting circle. False motion counts up to the gate. */
OPTIMIZE_SIZE static float compute_fault_margin_m(const nw_coast *coast)
{
    const nw_offset_track *offset = &coast->integrity.hypotheses.offset;
    float radius95_m = coast->outage.radius95_m;
    if (!offset->is_set)
        return (coast->thresholds->fault_bound_ratio - 1.0f) * radius95_m;
    float error_m =
        nw_compute_offset_tolerance_m(coast) + offset->gap_error_m / coast->thresholds->reference_gate_radii;
    float corrected_m = measure_from_estimate_m(coast, &offset->corrected.position);
    corrected_m += nw_min(corrected_m, error_m) + coast->latest.radius95_m;
    if (is_positive(offset->independent_speed_mps))
        corrected_m = nw_min(corrected_m, coast->thresholds->reference_gate_radii * radius95_m);
    return nw_clamp_negative(corrected_m - radius95_m);
}

/* Returns the radius, or NaN if there is none, and sets `*position`. `step` is not read without a fix. */
COMPACT float nw_bound_position(nw_coast *coast, const nw_increment *step, const nw_coordinates **position)
{
    nw_integrity *integrity = &coast->integrity;
    const nw_coordinates *antenna = &integrity->reference.mean.position;
    float late_s = coast->inputs.late_s, accuracy_m = coast->thresholds->reference_accuracy_m;
    *position = &step->position;
    if (coast->verdict == NW_TRUSTED) {
        integrity->other_track_m = 0.0f;
        return step->radius95_m + step->stale_m + step->speed_mps * late_s;
    }
    if (!coast->has_track)
        return UNKNOWN;
    nw_advance_outage(coast);
    float margin_m = compute_fault_margin_m(coast), coast_m = coast->outage.radius95_m;
    int has_antenna = nw_is_reference_known(coast);
    if (coast->verdict == NW_SUSPECT) {
        integrity->other_track_m = measure_from_estimate_m(coast, &step->position);
        if (has_antenna)
            return nw_compute_distance_m(antenna, &step->position) + accuracy_m;
        float speed_mps = nw_max(nw_get_max_speed_mps(coast), step->speed_mps);
        float delay_m = nw_compute_max_displacement_m(coast, speed_mps, late_s);
        return nw_max(step->radius95_m + delay_m, integrity->other_track_m + coast_m + margin_m);
    }
    if (coast->verdict == NW_REJECTED) {
        integrity->other_track_m = margin_m;
        *position = antenna;
        if (has_antenna)
            return accuracy_m;
    }
    *position = &coast->outage.estimate.position;
    return coast_m + integrity->other_track_m;
}
