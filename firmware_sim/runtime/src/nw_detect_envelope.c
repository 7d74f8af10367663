/* The limits of the vehicle's acceleration and speed. See integrity/detectors/envelope.py. MIT licence. */
#include "nw_integrity.h"

#define VELOCITY_NOISE_PER_RADIUS_HZ 0.3f
#define ONSET_SPEED_RATIO 0.25f

OPTIMIZE_SIZE static float compute_acceleration_gate_mps(const nw_coast *coast, const nw_increment *step)
{
    const nw_thresholds *thresholds = coast->thresholds;
    const nw_acceleration_detector *detector = &coast->integrity.acceleration;
    float interval_s = detector->checkpoint_age_s;
    float noise_mps = VELOCITY_NOISE_PER_RADIUS_HZ * nw_max(step->radius95_m, detector->radius95_m);
    if (!(step->is_velocity_reported && detector->is_velocity_reported))
        noise_mps = nw_max(nw_min(step->radius95_m, step->noise_m) / step->duration_s, noise_mps);
    float gate_mps = nw_max(noise_mps, thresholds->velocity_noise_mps);
    gate_mps += interval_s * nw_max(thresholds->acceleration_margin_ratio * detector->max_acceleration_mps2,
                                    coast->profile->max_acceleration_mps2);
    /* A pull-out from a dive turns vertical speed into horizontal speed. */
    if (coast->inputs.has_altitude && detector->has_altitude)
        gate_mps += abs_float(coast->inputs.altitude_m - detector->altitude_m) / interval_s;
    return thresholds->acceleration_scale * gate_mps;
}

COMPACT void nw_test_acceleration(nw_coast *coast, nw_fix_tests *tests)
{
    nw_acceleration_detector *detector = &coast->integrity.acceleration;
    const nw_increment *step = &tests->step;
    float interval_s = detector->checkpoint_age_s;
    if (step->is_stale || step->is_placeholder)
        return;
    if (detector->has_checkpoint && step->is_continuous &&
        (step->is_velocity_reported || !step->follows_jump)) {
        nw_integrate(&detector->change_mps, step->velocity_change_mps, 1.0f);
        if (interval_s < coast->thresholds->min_velocity_interval_s)
            return;
        float change_mps = nw_load_norm(&detector->change_mps);
        if (change_mps > compute_acceleration_gate_mps(coast, step)) {
            nw_record_failure(coast, tests, TEST_ACCELERATION, interval_s);
            return;
        }
        if (!step->is_degraded &&
            interval_s < 2 * nw_max(step->duration_s, coast->thresholds->min_velocity_interval_s))
            nw_update_max(&detector->max_acceleration_mps2, change_mps / interval_s);
    }
    detector->has_checkpoint = step->has_velocity;
    detector->is_velocity_reported = step->is_velocity_reported;
    detector->has_altitude = coast->inputs.has_altitude;
    detector->altitude_m = coast->inputs.altitude_m;
    detector->radius95_m = step->radius95_m;
    detector->change_mps = make_xy(0.0f, 0.0f);
    detector->checkpoint_age_s = 0.0f;
}

COMPACT void nw_test_speed(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_vehicle_profile *profile = coast->profile;
    nw_integrity *integrity = &coast->integrity;
    const nw_increment *step = &tests->step;
    if (profile->max_speed_mps == 0.0f || !step->has_velocity || step->is_degraded)
        return;
    /* An operator who accepts an excessive speed confirms that the vehicle is being carried. */
    float ratio =
        step->speed_mps / *(integrity->accepted_tests & TEST_SPEED ? &profile->max_transport_speed_mps
                                                                   : &profile->max_speed_mps);
    if (ratio < ONSET_SPEED_RATIO)
        integrity->speed_onset_age_s = 0.0f;
    if (step->is_continuous && step->speed_mps > 2 * profile->max_transport_speed_mps)
        tests->conclusive |= TEST_SPEED;
    if (ratio > 1.0f)
        nw_record_failure(coast, tests, TEST_SPEED, integrity->speed_onset_age_s);
}
