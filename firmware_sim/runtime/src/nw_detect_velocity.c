/* The position against the integral of the reported velocity. See integrity/detectors/velocity.py. MIT
 * licence. */
#include "nw_integrity.h"

#define ONSET_RATIO 0.3f
#define MIN_CONCLUSIVE_RATIO 1.5f
#define MAX_LEARNING_RATIO 0.5f
#define SCALE_VARIATION_RATIO 0.5f
#define MIN_CONFIRMING_DISTANCE_M 80.0f
#define MAX_CONFIRMING_ERROR 0.05f
#define CONFIRMED_DISTANCE_M 1500.0f
#define MAX_REGULAR_PERIOD_S 2.5f

/* Updates the leaky integrators of the sources of nominal error. */
OPTIMIZE_SIZE static void integrate_errors(const nw_thresholds *thresholds, nw_velocity_detector *detector,
                                           const nw_increment *step, float distance_m, float decay)
{
    float duration_s = step->duration_s, manoeuvre_mps = 0.0f;
    nw_integrate(&detector->velocity_change_mps, step->velocity_change_mps, decay);
    detector->distance_m = decay * detector->distance_m + distance_m;
    detector->mean_radius95_m = step->radius95_m + decay * (detector->mean_radius95_m - step->radius95_m);
    detector->peak_radius95_m = nw_max(decay * detector->peak_radius95_m, step->radius95_m);
    if (duration_s > MAX_REGULAR_PERIOD_S)
        manoeuvre_mps =
            (nw_load_norm(&step->velocity_change_mps) + thresholds->hidden_manoeuvre_mps2 * duration_s / 2) /
            2;
    if (distance_m == 0.0f) /* a speed without a course can lead anywhere */
        manoeuvre_mps += step->speed_mps;
    detector->manoeuvre_m = decay * detector->manoeuvre_m + manoeuvre_mps * duration_s;
}

OPTIMIZE_SIZE static void learn_scale(const nw_thresholds *thresholds, nw_velocity_detector *detector,
                                      const nw_increment *step, float distance_m, float scale_error)
{
    float decay = 1.0f - step->duration_s / thresholds->speed_scale_time_constant_s;
    nw_xy error_m =
        nw_multiply(subtract_xy(step->displacement_m, step->reported_m), conjugate_xy(step->reported_m));
    nw_integrate(&detector->scale_residual_m, scale_xy(error_m, 1.0f / distance_m), decay);
    detector->scale_distance_m = decay * detector->scale_distance_m + distance_m;
    if (detector->scale_distance_m > MIN_CONFIRMING_DISTANCE_M && scale_error < MAX_CONFIRMING_ERROR)
        nw_update_max(&detector->scale_distance_m, CONFIRMED_DISTANCE_M);
}

COMPACT void nw_test_velocity(nw_coast *coast, nw_fix_tests *tests)
{
    const nw_thresholds *thresholds = coast->thresholds;
    nw_velocity_detector *detector = &coast->integrity.velocity;
    const nw_increment *step = &tests->step;
    if (step->is_gap || (step->is_break && compute_dot_product(step->jump_m, detector->residual_m) < 0.0f))
        nw_zero_memory(&detector->residual_m, 2 * sizeof(nw_xy)); /* and unreported_m */
    if (!(step->is_continuous && is_known(step->reported_m.x)))
        return;
    float distance_m = nw_load_norm(&step->reported_m);
    float decay = 1.0f - step->duration_s / thresholds->velocity_time_constant_s;
    integrate_errors(thresholds, detector, step, distance_m, decay);
    float weight_m = detector->scale_distance_m + thresholds->speed_scale_prior_m;
    nw_xy scale = scale_xy(detector->scale_residual_m, 1.0f / weight_m);
    float scale_error = nw_compute_norm(scale);
    scale.x += 1.0f;
    nw_xy residual_m = subtract_xy(step->displacement_m, nw_multiply(scale, step->reported_m));
    nw_integrate(&detector->residual_m, residual_m, decay);
    nw_integrate(&detector->unreported_m, residual_m, 1.0f);

    float lag_s = *(step->is_precise ? &thresholds->precise_velocity_lag_s : &thresholds->velocity_lag_s);
    float scale_gate = thresholds->min_speed_scale_error + SCALE_VARIATION_RATIO * scale_error +
                       thresholds->speed_scale_prior_m / weight_m;
    float gate_m = nw_max(step->radius95_m, detector->mean_radius95_m) * thresholds->velocity_gate_radii +
                   thresholds->min_velocity_gate_m + scale_gate * detector->distance_m +
                   detector->manoeuvre_m;
    gate_m = (gate_m + nw_load_norm(&detector->velocity_change_mps) * lag_s) * thresholds->velocity_scale;
    float ratio = nw_load_norm(&detector->residual_m) / gate_m;
    if (ratio > 1.0f) {
        tests->velocity_gate_m = gate_m;
        tests->offset_m = detector->unreported_m;
        detector->unreported_m = make_xy(0.0f, 0.0f);
        if (ratio > MIN_CONCLUSIVE_RATIO)
            tests->benign_offset_m = nw_max(
                gate_m + 2 * thresholds->multipath_radii * detector->peak_radius95_m, step->multipath_m);
        nw_record_failure(coast, tests, TEST_VELOCITY, detector->onset_age_s);
    }
    if (ratio < ONSET_RATIO) {
        detector->onset_age_s = lag_s;
        detector->unreported_m = detector->residual_m;
    }
    if (ratio < MAX_LEARNING_RATIO && step->speed_mps > thresholds->min_moving_speed_mps && distance_m > 0.0f)
        learn_scale(thresholds, detector, step, distance_m, scale_error);
}
