/* The compass and the speed log: calibration and rule selection. See models/coasting. MIT licence. */
#include "nw_coast_aiding.h"

#ifndef NW_RECEIVER_ONLY

#define CALIBRATION_BLOCK_DURATION_S 57.0f
#define MIN_HISTORY_S 19.0f
#define HISTORY_TIMEOUT_S 900.0f
#define FOULED_SPEED_FRACTION 0.3f
#define MAX_STOPPED_SPEED_MPS 0.25f
#define WATER_CURRENT_NOISE_MPS 0.4f
#define STEADY_THRESHOLD_MPS 0.15f
#define STEADY_THRESHOLD_FRACTION 0.15f
#define MAX_RESIDUAL_FRACTION 0.8f
#define HEADING_ONLY_ERROR_FRACTION 0.3f

#define PRIOR_GAIN_VARIANCE (0.15f * 0.15f)
#define MIN_RELATIVE_VARIANCE (0.03f * 0.03f)
#define MAX_RELATIVE_SIGMA 0.45f
#define MAX_BLOCK_COUNT 60.0f
#define CURRENT_SIGMA_MPS 0.5f
#define CURRENT_SIGMA_FRACTION 0.15f
#define CHANGE_SIGMA_MPS 0.15f
#define CHANGE_SIGMA_FRACTION 0.04f

#define SENSOR_TIMEOUT_S 120.0f

/* Returns whether the selection changed. A sensor that is missing stays selected for SENSOR_TIMEOUT_S. */
COMPACT int nw_update_selection(const nw_coast *coast, nw_sensor_selector *selector)
{
    int sensors = coast->inputs.sensors, last_sensors = selector->sensors;
    if (!sensors ||
        (last_sensors & ~sensors && nw_compute_age_s(coast, selector->received_ms) < SENSOR_TIMEOUT_S))
        return 0;
    selector->sensors = sensors;
    selector->received_ms = coast->now_ms;
    return sensors != last_sensors;
}

COMPACT void nw_reset_instruments(nw_coast *coast)
{
    nw_instruments *instruments = &coast->aided.instruments;
    nw_zero_memory(instruments, sizeof *instruments);
    for (size_t i = 0; i < ARRAY_LENGTH(instruments->by_kind); i++) {
        instruments->by_kind[i].changed_ms = instruments->compared_ms[i] = coast->now_ms - MAX_AGE_MS;
        instruments->by_kind[i].reading.x = UNKNOWN;
    }
}

COMPACT void nw_read_instruments(nw_coast *coast, float step_s)
{
    nw_aided_state *aided = &coast->aided;
    int sensors = aided->sensors = coast->inputs.sensors & aided->selector.sensors;
    aided->instruments.previous_speed_mps = INSTRUMENT(&aided->instruments, SPEED)->reading.x;
    for (int kind = SPEED; kind <= HEADING_AND_SPEED && step_s > 0.0f; kind++) {
        nw_instrument *instrument = INSTRUMENT(&aided->instruments, kind);
        if (kind & ~sensors)
            continue;
        nw_xy reading = scale_xy(kind & HEADING ? aided->heading : make_xy(1.0f, 0.0f),
                                 kind & SPEED ? aided->speed_mps : 1.0f);
        if (reading.x != instrument->reading.x || reading.y != instrument->reading.y)
            instrument->changed_ms = coast->now_ms;
        instrument->reading = reading;
        nw_integrate(&instrument->sum, reading, 1.0f);
        instrument->count += 1.0f;
    }
}

COMPACT static void add_observation(nw_regression_sums *sums, nw_xy sensor, nw_xy ground, float precision,
                                    float decay)
{
    sums->weight = decay * sums->weight + precision * compute_norm2(sensor);
    nw_integrate(&sums->product, scale_xy(nw_multiply(ground, conjugate_xy(sensor)), precision), decay);
}

/* Adds the completed block to the least-squares sums, and refits the gain. */
OPTIMIZE_SIZE static void fit_gain(nw_instruments *instruments)
{
    nw_calibration *calibration = &instruments->calibration;
    nw_xy sensor_product = scale_xy(instruments->block_product, 1.0f / instruments->block_duration_s),
          ground = scale_xy(instruments->block_displacement_m, 1.0f / instruments->block_duration_s);
    float speed2 = compute_norm2(ground), change_decay = 1.0f - 1.0f / MAX_BLOCK_COUNT;
    float level_precision = 1.0f / (CURRENT_SIGMA_MPS * CURRENT_SIGMA_MPS +
                                    CURRENT_SIGMA_FRACTION * CURRENT_SIGMA_FRACTION * speed2);
    float change_precision =
        (float)instruments->has_last_block /
        (CHANGE_SIGMA_MPS * CHANGE_SIGMA_MPS + CHANGE_SIGMA_FRACTION * CHANGE_SIGMA_FRACTION * speed2);
    nw_xy product_change = subtract_xy(sensor_product, instruments->last_product),
          ground_change = subtract_xy(ground, instruments->last_ground_mps);
    instruments->last_product = sensor_product;
    instruments->last_ground_mps = ground;
    instruments->has_last_block = 1;
    if (nw_min(compute_norm2(sensor_product), speed2) > MIN_MOVING_SPEED_MPS * MIN_MOVING_SPEED_MPS)
        instruments->is_log_confirmed = 1;
    calibration->block_count = nw_min(calibration->block_count + 1.0f, MAX_BLOCK_COUNT);
    float level_decay = 1.0f - 1.0f / calibration->block_count;
    level_precision /= calibration->block_count;
    add_observation(&calibration->level, sensor_product, ground, level_precision, level_decay);
    add_observation(&calibration->change, product_change, ground_change, change_precision, change_decay);
    calibration->change_square =
        change_decay * calibration->change_square + change_precision * compute_norm2(ground_change);

    float information = calibration->level.weight + calibration->change.weight + 1e-6f;
    nw_xy gain =
        scale_xy(add_xy(calibration->level.product, calibration->change.product), 1.0f / information);
    float residual =
        calibration->change_square - 2.0f * nw_multiply(conjugate_xy(gain), calibration->change.product).x;
    information /= nw_max(1.0f, (residual + compute_norm2(gain) * calibration->change.weight) /
                                    calibration->block_count);
    nw_xy to_expected = subtract_xy(make_xy(1.0f, 0.0f), gain);
    if (compute_norm2(to_expected) < 4.0f * (1.0f / information + PRIOR_GAIN_VARIANCE)) {
        gain = add_scaled_xy(gain, to_expected, 1.0f / (1.0f + information * PRIOR_GAIN_VARIANCE));
        information += 1.0f / PRIOR_GAIN_VARIANCE;
    }
    float gain_magnitude = nw_compute_norm(gain);
    calibration->gain_sigma =
        sqrt_float(1.0f / information + MIN_RELATIVE_VARIANCE * gain_magnitude * gain_magnitude);
    calibration->gain =
        scale_xy(gain, (float)(calibration->gain_sigma < MAX_RELATIVE_SIGMA * gain_magnitude &&
                               gain_magnitude > 1.0f / 3 && gain_magnitude < 3.0f));
}

static inline int is_fouled(const nw_coast *coast, nw_xy reading)
{
    return nw_compute_norm(reading) <
           FOULED_SPEED_FRACTION * (coast->latest.confirmed_speed_mps - MIN_MOVING_SPEED_MPS);
}

COMPACT static void update_current(nw_instruments *instruments, nw_xy mean_velocity_mps, float dt_s)
{
    const nw_instrument *combined = INSTRUMENT(instruments, HEADING_AND_SPEED);
    nw_calibration *calibration = &instruments->calibration;
    nw_xy old_gain = calibration->gain;
    if (!(compute_norm2(old_gain) > 0.0f))
        calibration->current.history_s = 0.0f;
    nw_update_statistics(&calibration->current,
                         subtract_xy(mean_velocity_mps, nw_multiply(old_gain, combined->mean)), dt_s);
    instruments->block_duration_s += dt_s;
    instruments->block_product = add_scaled_xy(instruments->block_product, combined->mean, dt_s);
    instruments->block_displacement_m =
        add_scaled_xy(instruments->block_displacement_m, mean_velocity_mps, dt_s);
    if (instruments->block_duration_s <
        (is_positive(calibration->block_count) ? CALIBRATION_BLOCK_DURATION_S : MIN_HISTORY_S))
        return;
    fit_gain(instruments);
    instruments->block_duration_s = 0.0f;
    instruments->block_product = instruments->block_displacement_m = make_xy(0.0f, 0.0f);
    nw_xy shift_mps =
        nw_multiply(subtract_xy(old_gain, calibration->gain), BASELINE(instruments, HEADING_AND_SPEED));
    calibration->current.mean_mps = add_xy(calibration->current.mean_mps, shift_mps);
    calibration->current.slow_mean_mps = add_xy(calibration->current.slow_mean_mps, shift_mps);
}

/* Discards the partial calibration block, and the last block that it would be compared with. */
COMPACT void nw_discard_blocks(nw_instruments *instruments)
{
    instruments->block_duration_s = 0.0f;
    instruments->block_product = instruments->block_displacement_m = make_xy(0.0f, 0.0f);
    instruments->has_last_block = 0;
}

COMPACT void nw_update_instruments(nw_coast *coast, float dt_s)
{
    nw_instruments *instruments = &coast->aided.instruments;
    const nw_path_state *state = &coast->latest;
    nw_calibration *calibration = &instruments->calibration;
    if (nw_update_selection(coast, &coast->aided.selector))
        nw_reset_instruments(coast);
    for (int kind = SPEED; kind <= HEADING_AND_SPEED; kind++) {
        nw_instrument *instrument = INSTRUMENT(instruments, kind);
        uint32_t *compared_ms = &instruments->compared_ms[kind - 1];
        instruments->has_mean[kind - 1] =
            is_positive(instrument->count) && state->sample_index && dt_s <= MAX_GAP_S;
        instrument->mean = scale_xy(instrument->sum, 1.0f / nw_max(instrument->count, 1.0f));
        if (kind & HEADING)
            instrument->mean = nw_multiply(instrument->mean, state->north);
        instrument->sum = make_xy(0.0f, 0.0f);
        instrument->count = 0.0f;
        if (!state->sample_index) { /* a new track */
            *compared_ms = coast->now_ms - MAX_AGE_MS;
            nw_discard_blocks(instruments);
        }
        if (!instruments->has_mean[kind - 1])
            continue;
        if (kind == HEADING_AND_SPEED && is_fouled(coast, instrument->mean)) {
            nw_discard_blocks(instruments);
            continue;
        }
        float since_s = nw_compute_age_s(coast, *compared_ms);
        *compared_ms = coast->now_ms;
        nw_update_mean_xy(&BASELINE(instruments, kind), instrument->mean,
                          nw_min(since_s / SHORT_TIME_CONSTANT_S, 1.0f));
        if (kind != SPEED && since_s > HISTORY_TIMEOUT_S)
            (kind == HEADING ? &calibration->body : &calibration->current)->history_s = 0.0f;
        if (kind == HEADING)
            nw_update_statistics(&calibration->body,
                                 nw_multiply(state->mean_velocity_mps, conjugate_xy(instrument->mean)), dt_s);
        else if (kind == HEADING_AND_SPEED)
            update_current(instruments, state->mean_velocity_mps, dt_s);
    }
}

/* Returns the time from the instrument's last comparison with the fixes to the latest fix. */
COMPACT float nw_compute_comparison_age_s(const nw_coast *coast, int kind)
{
    return (float)(coast->latest.time_ms - coast->aided.instruments.compared_ms[kind - 1]) / 1000.0f;
}

COMPACT static int is_rule_consistent(const nw_coast *coast, int kind,
                                      const nw_velocity_statistics *statistics, float change_mps)
{
    const nw_path_state *state = &coast->latest;
    float manoeuvres_mps = state->statistics.rms_trend_mps;
    float fault_threshold_mps =
        FAULT_THRESHOLD_MPS + FAULT_THRESHOLD_FRACTION * nw_max(state->speed_mps, state->mean_speed_mps);
    return nw_compute_comparison_age_s(coast, kind) <= HISTORY_TIMEOUT_S &&
           statistics->history_s >= MIN_HISTORY_S && change_mps <= fault_threshold_mps &&
           (manoeuvres_mps < STEADY_THRESHOLD_MPS + STEADY_THRESHOLD_FRACTION * state->mean_speed_mps ||
            statistics->rms_trend_mps < MAX_RESIDUAL_FRACTION * manoeuvres_mps);
}

/* Fills in plan->rule, and returns the statistics of the velocity that the rule holds constant. */
COMPACT const nw_velocity_statistics *nw_select_rule(const nw_coast *coast, nw_plan *plan)
{
    const nw_instruments *instruments = &coast->aided.instruments;
    const nw_calibration *calibration = &instruments->calibration;
    const nw_path_state *state = &coast->latest;
    /* The rule is for the last fix, so it ignores the reading of the step that starts the outage. */
    float log_mps = coast->now_ms == state->time_ms ? INSTRUMENT(instruments, SPEED)->reading.x
                                                    : instruments->previous_speed_mps;
    const nw_velocity_statistics *statistics = &state->statistics;
    nw_rule *rule = &plan->rule;
    float speed_mps = state->speed_mps;
    int is_moving = speed_mps > MIN_MOVING_SPEED_MPS;
    nw_xy trend = subtract_xy(calibration->current.mean_mps, calibration->current.slow_mean_mps);
    /* These are NaN until there has been a heading, so is_rule_consistent is false for them. */
    nw_xy body = scale_xy(calibration->body.mean_mps, speed_mps / nw_load_norm(&calibration->body.mean_mps));
    nw_xy slow_body =
        scale_xy(calibration->body.slow_mean_mps, speed_mps / nw_load_norm(&calibration->body.slow_mean_mps));
    if (compute_norm2(calibration->gain) > 0.0f && !is_fouled(coast, make_xy(log_mps, 0.0f)) &&
        is_rule_consistent(coast, HEADING_AND_SPEED, &calibration->current,
                           nw_max(calibration->current.deviation_mps, nw_compute_norm(trend)))) {
        float slow_weight =
            1.0f / (1.0f + compute_norm2(trend) / (WATER_CURRENT_NOISE_MPS * WATER_CURRENT_NOISE_MPS));
        statistics = &calibration->current;
        rule->kind = HEADING_AND_SPEED;
        rule->gain = calibration->gain;
        rule->bias_mps = add_scaled_xy(statistics->mean_mps, trend, -slow_weight);
        plan->error_coefficient = 2.0f * calibration->gain_sigma;
    } else if (is_moving && is_rule_consistent(coast, HEADING, &calibration->body,
                                               nw_compute_norm(subtract_xy(body, slow_body)))) {
        statistics = &calibration->body;
        rule->kind = HEADING;
        rule->gain = body;
        rule->bias_mps = make_xy(0.0f, 0.0f);
        plan->error_coefficient = HEADING_ONLY_ERROR_FRACTION * speed_mps;
    } else if (nw_compute_comparison_age_s(coast, SPEED) <= MAX_GAP_S) {
        rule->kind = SPEED;
        rule->gain = scale_xy(state->velocity_mps, is_moving ? 1.0f / speed_mps : 0.0f);
        int has_changed =
            abs_float(log_mps - BASELINE(instruments, SPEED).x) > FAULT_THRESHOLD_FRACTION * speed_mps;
        rule->bias_mps =
            scale_xy(rule->gain, speed_mps - (has_changed ? log_mps : BASELINE(instruments, SPEED).x));
        plan->error_coefficient = SPEED_ONLY_ERROR_COEFFICIENT;
    } else {
        return statistics;
    }
    plan->baseline_product = BASELINE(instruments, rule->kind);
    return statistics;
}

COMPACT int nw_is_at_rest(const nw_coast *coast, const nw_plan *plan, float speed_mps)
{
    return coast->aided.instruments.is_log_confirmed &&
           abs_float(speed_mps) + nw_load_norm(&plan->baseline_product) < MAX_STOPPED_SPEED_MPS;
}

#endif
