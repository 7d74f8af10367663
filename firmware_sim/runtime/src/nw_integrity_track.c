/* The reported track, as increments against its own velocity. See integrity/track.py. MIT licence. */
#include "nw_integrity.h"

#define POLAR_LATITUDE_E7 800000000

COMPACT static float add_speed_margin_mps(const nw_thresholds *thresholds, float speed_mps)
{
    return thresholds->speed_margin_ratio * speed_mps + thresholds->velocity_noise_mps;
}

COMPACT float nw_compute_max_displacement_m(const nw_coast *coast, float speed_mps, float duration_s)
{
    const nw_thresholds *thresholds = coast->thresholds;
    const float *carried_mps = duration_s > thresholds->min_transport_gap_s
                                   ? &coast->profile->max_transport_speed_mps
                                   : &thresholds->road_speed_mps;
    float own_mps = add_speed_margin_mps(thresholds, speed_mps);
    return nw_max(nw_max(own_mps, *carried_mps), coast->profile->max_speed_mps) * duration_s;
}

OPTIMIZE_SIZE static void read_velocity(const nw_thresholds *thresholds, nw_track *track, nw_increment *step,
                                        nw_xy course)
{
    float speed_mps = step->reported_speed_mps;
    if (!is_known(speed_mps)) {
        if (track->velocity_age_s > thresholds->max_repeat_duration_s)
            return;
        speed_mps = nw_load_norm(&track->velocity_mps);
    } else {
        if (!is_known(course.x)) {
            if (speed_mps >= thresholds->max_courseless_speed_mps)
                return;
            course = make_xy(0.0f, 0.0f);
        }
        track->velocity_mps = scale_xy(course, speed_mps);
        track->velocity_age_s = 0.0f;
    }
    step->velocity_mps = track->velocity_mps;
    step->speed_mps = speed_mps;
    step->has_velocity = step->is_velocity_reported = 1;
}

/* Discards a reported velocity, `end_mps`, that steps away while the positions continue as before. */
OPTIMIZE_SIZE static void exclude_velocity_fault(const nw_thresholds *thresholds,
                                                 const nw_last_increment *last, nw_increment *step,
                                                 nw_xy end_mps, nw_xy mean_mps)
{
    if (step->has_velocity &&
        nw_measure_separation(end_mps, last->velocity_mps) > thresholds->velocity_noise_mps &&
        3 * nw_measure_separation(mean_mps, last->velocity_mps) < nw_measure_separation(mean_mps, end_mps)) {
        step->has_velocity_fault = 1;
        step->has_velocity = step->is_velocity_reported = 0;
        step->velocity_mps = make_xy(0.0f, 0.0f);
        step->speed_mps = 0.0f;
    }
}

/* Sets step->expected_m, and returns how far a manoeuvre can take the vehicle from it. */
OPTIMIZE_SIZE static float predict_displacement(const nw_thresholds *thresholds, nw_increment *step,
                                                nw_xy start_mps, nw_xy end_mps, float speed_mps,
                                                int is_speed_confirmed)
{
    float duration_s = step->duration_s, manoeuvre_mps = thresholds->manoeuvre_mps2 * duration_s;
    if (step->has_velocity)
        manoeuvre_mps = nw_max(manoeuvre_mps / 2, nw_measure_separation(end_mps, start_mps)) / 2;
    else
        end_mps = start_mps;
    step->expected_m = scale_xy(add_xy(start_mps, end_mps), duration_s / 2);
    float reach_mps = is_speed_confirmed
                          ? add_speed_margin_mps(thresholds, speed_mps)
                          : nw_max(thresholds->speed_margin_ratio * speed_mps, thresholds->road_speed_mps);
    return nw_min(manoeuvre_mps * duration_s, reach_mps * duration_s + nw_load_norm(&step->expected_m));
}

OPTIMIZE_SIZE static void set_gates(const nw_thresholds *thresholds, const nw_track *track,
                                    nw_increment *step, float speed_mps, float radii_m, float manoeuvre_m)
{
    float jitter_s =
        *(step->is_precise ? &thresholds->precise_timestamp_jitter_s : &thresholds->timestamp_jitter_s);
    float noise_m = nw_min(speed_mps * jitter_s, thresholds->max_timestamp_error_m) +
                    thresholds->min_step_gate_m + thresholds->step_gate_radii * radii_m;
    step->noise_m = nw_max(noise_m, thresholds->step_gate_rms * sqrt_float(track->mean_square_m2));
    step->gate_m = thresholds->step_scale * (step->noise_m + manoeuvre_m);
    step->multipath_m = step->gate_m + thresholds->multipath_radii * radii_m;
    if (!step->is_precise)
        nw_update_max(&step->multipath_m, thresholds->min_multipath_m);
}

/* By the receiver's own velocity, or else by its speed along the track. NaN without either. */
OPTIMIZE_SIZE static void set_reported_displacement(const nw_last_increment *last, nw_increment *step)
{
    float scale = step->has_velocity_fault
                      ? UNKNOWN
                      : (last->reported_speed_mps + step->reported_speed_mps) * step->duration_s / 2;
    scale /= nw_load_norm(&step->displacement_m);
    step->reported_m = step->is_velocity_reported ? step->expected_m : scale_xy(step->displacement_m, scale);
}

/* From the displacement. Across a break, keeps the last velocity unless the break repeats. */
OPTIMIZE_SIZE static void infer_velocity(const nw_last_increment *last, nw_increment *step, nw_xy mean_mps,
                                         nw_xy rotation)
{
    if (!step->is_break || (last->is_break && nw_measure_separation(scale_xy(mean_mps, last->duration_s),
                                                                    last->displacement_m) < step->noise_m)) {
        step->has_velocity = 1;
        step->velocity_mps = nw_multiply(mean_mps, conjugate_xy(rotation));
    } else {
        step->has_velocity = last->has_velocity;
        step->velocity_mps = last->velocity_mps;
    }
    step->speed_mps = nw_load_norm(&step->velocity_mps);
}

OPTIMIZE_SIZE static void compare_fixes(const nw_coast *coast, nw_track *track, nw_increment *step)
{
    const nw_thresholds *thresholds = coast->thresholds;
    const nw_last_increment *last = &track->last;
    float duration_s = step->duration_s;
    step->start = last->position;
    step->start_radius95_m = last->radius95_m;
    step->follows_degraded = last->is_degraded;
    step->follows_jump = last->is_jump;
    step->displacement_m = nw_compute_offset_m(&last->position, &step->position);
    if (step->is_repeated) {
        track->hold_duration_s += duration_s;
    } else {
        step->hold_duration_s = track->hold_duration_s;
        track->hold_duration_s = 0.0f;
    }
    step->is_gap = duration_s > thresholds->max_step_duration_s;
    /* From the frame at this fix to that at the last, which differ near a pole. */
    nw_xy rotation = make_xy(1.0f, 0.0f);
    if (!is_within_limit(step->position.lat_e7, POLAR_LATITUDE_E7))
        rotation = nw_transport_north(rotation, &last->position, &step->position);
    nw_xy end_mps = nw_multiply(rotation, step->velocity_mps);
    nw_xy mean_mps = scale_xy(step->displacement_m, 1.0f / duration_s); /* not finite if duration_s is 0 */
    int is_predictable = last->has_velocity && !step->is_gap;
    /* A velocity that was inferred from the positions includes any slide, so it is no reference. */
    if (is_predictable && (last->is_velocity_reported || last->has_velocity_fault))
        exclude_velocity_fault(thresholds, last, step, end_mps, mean_mps);

    float speed_mps = nw_max(last->speed_mps, step->speed_mps), max_speed_mps = nw_get_max_speed_mps(coast);
    float reach_mps = nw_max(max_speed_mps, speed_mps), last_radius95_m = last->radius95_m, manoeuvre_m;
    nw_xy jump_m = step->displacement_m;
    if (is_predictable) {
        manoeuvre_m = predict_displacement(thresholds, step, last->velocity_mps, end_mps, reach_mps,
                                           max_speed_mps > 0.0f);
        /* An inaccurate fix between two accurate ones is skipped, so that it cannot mask a jump. */
        if (last->is_continuous && last_radius95_m > thresholds->outlier_radius_ratio *
                                                         nw_max(step->radius95_m, last->start_radius95_m)) {
            jump_m = add_xy(jump_m, subtract_xy(last->displacement_m, last->expected_m));
            last_radius95_m = last->start_radius95_m;
            manoeuvre_m *= 2;
        }
    } else if (last->has_velocity) {
        manoeuvre_m = nw_compute_max_displacement_m(coast, reach_mps, duration_s);
    } else {
        if (!step->is_gap)
            step->expected_m = scale_xy(step->velocity_mps, duration_s);
        manoeuvre_m = nw_max(coast->profile->max_transport_speed_mps, speed_mps) * duration_s;
    }
    step->jump_m = subtract_xy(jump_m, step->expected_m);
    set_gates(thresholds, track, step, speed_mps, last_radius95_m + step->radius95_m, manoeuvre_m);
    float size_m = nw_load_norm(&step->jump_m);
    step->is_break = size_m > step->gate_m;
    step->is_jump = size_m > step->multipath_m;
    set_reported_displacement(last, step);
    if (duration_s > 0.0f) {
        step->is_continuous = !(step->is_gap | step->is_break);
        if (!step->has_velocity)
            infer_velocity(last, step, mean_mps, rotation);
    }
    if (last->has_velocity && step->has_velocity) {
        step->velocity_change_mps =
            subtract_xy(nw_multiply(rotation, step->velocity_mps), last->velocity_mps);
        if (!step->is_break && duration_s <= thresholds->max_repeat_duration_s)
            track->mean_square_m2 += duration_s / thresholds->step_noise_time_constant_s *
                                     (size_m * size_m - track->mean_square_m2);
    }
}

/* Fills in `step`, which has its position, radius, interval and reported speed. */
COMPACT void nw_add_track_fix(nw_coast *coast, nw_increment *step, nw_xy course)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_track *track = &coast->integrity.track;
    step->is_degraded = step->radius95_m > thresholds->degraded_radius_m || coast->inputs.has_few_satellites;
    read_velocity(thresholds, track, step, course);
    if (step->is_placeholder)
        return;
    if (track->has_last) {
        step->duration_s = track->last_age_s;
        step->is_repeated = step->position.lat_e7 == track->last.position.lat_e7 &&
                            step->position.lon_e7 == track->last.position.lon_e7;
        if (step->is_repeated && nw_mark_if_stale(thresholds, track, step))
            return;
        compare_fixes(coast, track, step);
    }
    nw_add_stale_increment(thresholds, track, step);
    nw_continue_track(track, step);
}

COMPACT void nw_continue_track(nw_track *track, const nw_increment *step)
{
    nw_copy_memory(&track->last, step, sizeof track->last);
    track->last_age_s = 0.0f;
    track->has_last = 1;
}
