/* Dead reckoning aided by the compass and the speed log. See models/coasting. MIT licence. */
#include "nw_coast_aiding.h"

#ifndef NW_RECEIVER_ONLY

#define MAX_DECELERATION_MPS2 2.5f
#define NOMINAL_SLOWDOWN_FRACTION 0.15f
#define SLOWDOWN_RAMP_SLOPE 4.0f
#define MAX_SENSOR_LAG_S 4.0f
#define INFLATION_TIME_CONSTANT_S 30.0f
#define MAX_AIDED_BOUND_RATIO 1.25f
#define POLAR_CAP_DEG 5.0f
#define POLE_DISTANCE_FACTOR 10.0f
#define METRES_PER_DEGREE 111000.0f

/* Changes the unaided plan into an aided one, if the instruments have been consistent with the fixes. */
COMPACT static void start_outage(nw_coast *coast)
{
    nw_plan *plan = &coast->outage.plan;
    nw_zero_memory(&coast->aided.outage, sizeof coast->aided.outage);
    coast->aided.outage.speed_mps = UNKNOWN;
    const nw_velocity_statistics *statistics = nw_select_rule(coast, plan);
    if (plan->rule.kind & HEADING) {
        nw_predict_growth(coast, plan->rule.kind, statistics, coast->aided.scale.log_scale,
                          plan->rule_slopes_mps);
        if (nw_compute_bound_m(plan->rule_slopes_mps, REFERENCE_AGE_S) >
            MAX_AIDED_BOUND_RATIO * nw_compute_bound_m(plan->unaided_slopes_mps, REFERENCE_AGE_S))
            plan->rule.kind = LAST_VELOCITY;
    }
    for (size_t i = 0; i <= NW_COAST_AGE_COUNT; i++)
        if (!plan->rule.kind || plan->rule_slopes_mps[i] > plan->unaided_slopes_mps[i])
            plan->rule_slopes_mps[i] = plan->unaided_slopes_mps[i];
}

COMPACT static void update_calibration(nw_coast *coast, float dt_s)
{
    nw_error_scale *scale = &coast->aided.scale;
    nw_instruments *instruments = &coast->aided.instruments;
    nw_update_instruments(coast, dt_s);
    for (size_t i = 0; i < NW_COAST_TRIAL_COUNT; i++) {
        nw_trial *trial = &scale->trials[i];
        if (!is_positive(trial->bound_m))
            continue;
        nw_xy aided_mps = nw_multiply(instruments->trial_gains[i],
                                      INSTRUMENT(instruments, instruments->trial_kinds[i])->mean);
        trial->error_m = add_scaled_xy(trial->error_m, aided_mps, -dt_s);
        if (!instruments->has_mean[instruments->trial_kinds[i] - 1])
            trial->bound_m = 0.0f;
    }
    nw_update_trials(coast, scale, dt_s);
}

COMPACT static void start_trial(nw_coast *coast)
{
    nw_plan *plan = &coast->outage.plan;
    const nw_velocity_statistics *statistics = nw_select_rule(coast, plan);
    if (!(plan->rule.kind & HEADING))
        return;
    nw_predict_growth(coast, plan->rule.kind, statistics, coast->aided.scale.log_scale,
                      plan->rule_slopes_mps);
    int index = nw_start_trial(coast, &coast->aided.scale, plan);
    if (index >= 0) {
        coast->aided.instruments.trial_gains[index] = plan->rule.gain;
        coast->aided.instruments.trial_kinds[index] = (uint8_t)plan->rule.kind;
    }
}

static inline float compute_unaided_penalty_m(const nw_plan *plan, float age_s)
{
    return nw_compute_bound_m(plan->unaided_slopes_mps, age_s) -
           nw_compute_bound_m(plan->rule_slopes_mps, age_s);
}

/* Near a pole, north at the true position differs from north at the estimated one. */
OPTIMIZE_SIZE static int is_north_uncertain(const nw_outage *outage, float age_s)
{
    float pole_distance_deg = 90.0f - abs_float(1e-7f * (float)outage->estimate.position.lat_e7);
    float uncertainty_m = nw_load_norm(&outage->velocity_mps) * (age_s - outage->age_s) + outage->bound_m;
    return pole_distance_deg <
           nw_min(POLE_DISTANCE_FACTOR / METRES_PER_DEGREE * uncertainty_m, POLAR_CAP_DEG);
}

OPTIMIZE_SIZE static void check_readings(nw_coast *coast, float age_s)
{
    nw_outage *outage = &coast->outage;
    nw_aided_outage *aided = &coast->aided.outage;
    nw_xy heading = coast->aided.heading;
    float speed_mps = coast->aided.speed_mps;
    int received_sensors = 0, valid_sensors = 0;
    float since_s = outage->age_s, max_drop_mps = MAX_DECELERATION_MPS2 * nw_max(age_s - outage->age_s, 1.0f);
    if (coast->aided.sensors & HEADING && !is_north_uncertain(outage, age_s)) {
        aided->heading = nw_multiply(heading, outage->north);
        received_sensors = HEADING;
    }
    if (coast->aided.sensors & SPEED &&
        !(aided->speed_mps - speed_mps > nw_max(max_drop_mps, aided->speed_mps / 2))) {
        aided->speed_mps = speed_mps;
        received_sensors += SPEED;
        if (nw_is_at_rest(coast, &outage->plan, speed_mps))
            valid_sensors = HEADING_AND_SPEED;
    }
    for (int kind = SPEED; kind <= HEADING; kind++) {
        float unchanged_s = nw_compute_age_s(coast, INSTRUMENT(&coast->aided.instruments, kind)->changed_ms);
        if (unchanged_s <= FROZEN_TIMEOUT_S)
            valid_sensors |= received_sensors & kind;
        if (outage->plan.rule.kind & kind & ~valid_sensors)
            since_s = nw_min(since_s, age_s - unchanged_s);
    }
    outage->valid_sensors = valid_sensors & outage->plan.rule.kind;
    if (outage->valid_sensors != outage->plan.rule.kind || coast->after_gap) {
        float penalty_m = compute_unaided_penalty_m(&outage->plan, age_s) -
                          compute_unaided_penalty_m(&outage->plan, nw_max(since_s, aided->unaided_until_s));
        aided->unobserved_m += penalty_m;
        outage->inflation_m += penalty_m;
        aided->unaided_until_s = age_s;
    }
}

/* Sets outage->velocity_mps, and returns the position uncertainty from calibration error and lag since the
 * fix. */
OPTIMIZE_SIZE static float update_velocity(nw_outage *outage, nw_aided_outage *aided, float dt_s)
{
    const nw_rule *rule = &outage->plan.rule;
    float baseline = nw_load_norm(&outage->plan.baseline_product);
    nw_xy sensor_product = rule->kind & HEADING ? aided->heading : make_xy(1.0f, 0.0f);
    if (!rule->kind || !(compute_norm2(sensor_product) > 0.0f))
        return 0.0f;
    if (rule->kind & SPEED)
        sensor_product = scale_xy(sensor_product, is_known(aided->speed_mps) ? aided->speed_mps : baseline);
    outage->velocity_mps = add_xy(nw_multiply(rule->gain, sensor_product), rule->bias_mps);
    nw_xy change = subtract_xy(sensor_product, outage->plan.baseline_product);
    aided->product_change_integral = add_scaled_xy(aided->product_change_integral, change, dt_s);
    float uncertainty_m = outage->plan.error_coefficient * nw_load_norm(&aided->product_change_integral) +
                          MAX_SENSOR_LAG_S * nw_load_norm(&rule->gain) * nw_compute_norm(change);
    if (rule->kind == HEADING_AND_SPEED) {
        float lost_mps = baseline - nw_compute_norm(sensor_product);
        float unobserved_mps = nw_max(
            0.0f, nw_min(lost_mps, SLOWDOWN_RAMP_SLOPE * (lost_mps - NOMINAL_SLOWDOWN_FRACTION * baseline)));
        if (outage->valid_sensors != rule->kind)
            unobserved_mps = nw_max(unobserved_mps, -2.0f * lost_mps);
        aided->unobserved_m += nw_load_norm(&rule->gain) * unobserved_mps * dt_s;
    }
    return uncertainty_m;
}

COMPACT static void advance_outage(nw_coast *coast, float age_s, float base_bound_m)
{
    nw_outage *outage = &coast->outage;
    nw_aided_outage *aided = &coast->aided.outage;
    int kind = outage->plan.rule.kind;
    if (!kind && !(coast->aided.sensors & SPEED))
        return;
    check_readings(coast, age_s);
    float baseline_mps = nw_max(BASELINE(&coast->aided.instruments, SPEED).x, coast->latest.speed_mps);
    float dt_s = age_s - outage->age_s, gained_mps = coast->aided.speed_mps - baseline_mps;
    if (coast->aided.sensors & ~kind & SPEED &&
        gained_mps > FAULT_THRESHOLD_MPS + FAULT_THRESHOLD_FRACTION * baseline_mps)
        aided->unobserved_m += SPEED_ONLY_ERROR_COEFFICIENT * gained_mps * dt_s;
    float uncertainty_m = update_velocity(outage, aided, dt_s);
    float total_m = kind == SPEED ? nw_max(base_bound_m, uncertainty_m)
                                  : nw_compute_norm(make_xy(base_bound_m, uncertainty_m));
    float increase_m = nw_max(0.0f, total_m - base_bound_m + aided->unobserved_m - outage->inflation_m);
    outage->inflation_m += increase_m;
    outage->inflation_mps += (increase_m - outage->inflation_mps * dt_s) / (dt_s + INFLATION_TIME_CONSTANT_S);
}

OPTIMIZE_SIZE static void start_aiding(nw_coast *coast)
{
    static const nw_aiding aiding = {nw_read_instruments,
                                     update_calibration,
                                     start_outage,
                                     start_trial,
                                     advance_outage,
                                     nw_add_aided_checkpoint,
                                     nw_restore_aided_checkpoint,
                                     nw_accept_instruments};
    coast->aiding = &aiding;
    coast->optional_detectors[NW_INSTRUMENT_DETECTOR] = nw_test_instruments;
    if (coast->has_aided_state) {
        coast->outage.is_started |= coast->inputs.has_suspended_outage;
        return;
    }
    nw_clear_optional_state(coast);
    coast->has_aided_state = 1;
    nw_reset_instruments(coast);
    coast->aided.scale.log_scale = coast->model->as.coast.learned_state[LEARNED_AIDED_LOG_SCALE];
    coast->aided.detector.sample_ms = coast->now_ms;
    for (size_t i = 0; i < coast->checkpoint_count; i++)
        nw_add_aided_checkpoint(coast, i, i);
}

COMPACT nw_status nw_coast_instruments(nw_coast *coast, float heading_deg, float speed_mps)
{
    if (!coast->model)
        return NW_WRONG_KIND;
    if (exceeds_magnitude(heading_deg, MAX_ANGLE_DEG) || exceeds_magnitude(speed_mps, MAX_INPUT_SPEED_MPS))
        return NW_BAD_INPUT;
    if (!coast->aiding)
        start_aiding(coast);
    coast->inputs.sensors = (uint8_t)(is_known(heading_deg) * HEADING + is_known(speed_mps) * SPEED);
    coast->aided.heading = nw_to_unit_vector(heading_deg);
    coast->aided.speed_mps = speed_mps;
    return NW_OK;
}

#endif
