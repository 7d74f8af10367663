/* Tells a position that is repeated under way from one that a receiver holds at rest. See
 * integrity/stale_position.py. MIT licence. */
#include "nw_integrity.h"

COMPACT static void detect_sudden_stop(const nw_thresholds *thresholds, nw_track *track, nw_increment *step,
                                       float period_s)
{
    nw_stale_filter *filter = &track->stale_filter;
    float braking_mps2 = thresholds->acceleration_margin_ratio * filter->max_braking_mps2;
    if (!filter->holds_at_rest)
        braking_mps2 =
            nw_min(braking_mps2, thresholds->braking_rms_ratio * sqrt_float(filter->mean_square_m2ps4));
    float max_change_mps = nw_max(braking_mps2 * nw_max(period_s, 1.0f), thresholds->static_mode_speed_mps);
    if (track->last.speed_mps - step->speed_mps > max_change_mps &&
        period_s <= thresholds->max_repeat_duration_s) {
        filter->stop_velocity_mps = track->last.velocity_mps;
        step->is_sudden_stop = 1;
    }
}

/* For a `step` that repeats the last position. Returns whether the vehicle should have moved. */
COMPACT int nw_mark_if_stale(const nw_thresholds *thresholds, nw_track *track, nw_increment *step)
{
    nw_stale_filter *filter = &track->stale_filter;
    int has_speed = is_positive(step->speed_mps);
    float missed_m = nw_load_norm(&filter->missed_m);
    if (step->speed_mps > thresholds->min_moving_speed_mps) {
        filter->velocity_mps = step->velocity_mps;
        filter->stop_velocity_mps = make_xy(0.0f, 0.0f);
    } else if (!has_speed && missed_m == 0.0f) {
        detect_sudden_stop(thresholds, track, step, step->interval_s);
        filter->velocity_mps = filter->stop_velocity_mps;
    } else if (missed_m <= thresholds->frozen_distance_m &&
               (has_speed || !nw_is_nonzero(&filter->stop_velocity_mps))) {
        return 0; /* the receiver is at rest */
    }
    filter->missed_m = add_scaled_xy(filter->missed_m, filter->velocity_mps, step->interval_s);
    step->stale_m = nw_load_norm(&filter->missed_m);
    if (step->stale_m == 0.0f)
        return 0;
    step->is_stale = 1;
    step->is_sudden_stop = (uint8_t)nw_is_nonzero(&filter->stop_velocity_mps);
    return 1;
}

COMPACT void nw_reset_stale_filter(nw_stale_filter *filter)
{
    nw_zero_memory(&filter->missed_m, 3 * sizeof(nw_xy)); /* and the two velocities */
}

/* For a fix that is not stale. */
COMPACT void nw_add_stale_increment(const nw_thresholds *thresholds, nw_track *track, nw_increment *step)
{
    nw_stale_filter *filter = &track->stale_filter;
    float duration_s = step->duration_s;
    nw_reset_stale_filter(filter);
    if (!(step->is_continuous && step->has_velocity && track->last.has_velocity))
        return;
    filter->holds_at_rest |= step->hold_duration_s >= thresholds->stored_fix_duration_s;
    if (step->speed_mps <= thresholds->min_moving_speed_mps) {
        detect_sudden_stop(thresholds, track, step, duration_s);
        return;
    }
    float braking_mps2 = (track->last.speed_mps - step->speed_mps) / nw_max(duration_s, 1.0f);
    nw_update_max(&filter->max_braking_mps2, braking_mps2);
    filter->under_way_s = nw_min(filter->under_way_s + duration_s, thresholds->max_hold_duration_s);
    filter->mean_square_m2ps4 +=
        duration_s / filter->under_way_s * (braking_mps2 * braking_mps2 - filter->mean_square_m2ps4);
}
