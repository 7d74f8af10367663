/* The running features of the path. See models/coasting. MIT licence. */
#include "nw_coast_internal.h"

#define MEDIUM_TIME_CONSTANT_S 240.0f
#define LONG_TIME_CONSTANT_S 1500.0f
#define MAX_JITTER_MPS 0.5f
#define JITTER_TIME_CONSTANT_S 100.0f
#define MAX_DISCREPANCY_MPS2 2.5f
#define FIX_NOISE_M 3.0f
#define PRIOR_TIME_CONSTANT_S 200.0f
#define MAX_SPEED_TIME_CONSTANT_S 21600.0f

static inline float update_mean(float mean, float value, float weight)
{
    return multiply_add(value - mean, weight, mean);
}

/* If history_s is 0, the means start at `velocity_mps`. */
COMPACT void nw_update_statistics(nw_velocity_statistics *statistics, nw_xy velocity_mps, float dt_s)
{
    float capped_dt_s = nw_min(dt_s, SHORT_TIME_CONSTANT_S);
    float deviation_mps =
        is_positive(statistics->history_s) ? nw_measure_separation(velocity_mps, statistics->mean_mps) : 0.0f;
    float history_s = statistics->history_s =
        nw_min(statistics->history_s + capped_dt_s, LONG_TIME_CONSTANT_S);
    float short_weight = capped_dt_s / nw_min(history_s, SHORT_TIME_CONSTANT_S),
          medium_weight = capped_dt_s / nw_min(history_s, MEDIUM_TIME_CONSTANT_S);
    float long_weight = capped_dt_s / history_s;
    nw_update_mean_xy(&statistics->mean_mps, velocity_mps, short_weight);
    nw_update_mean_xy(&statistics->slow_mean_mps, velocity_mps, medium_weight);
    float trend = statistics->trend_mps =
        nw_measure_separation(statistics->mean_mps, statistics->slow_mean_mps);
    statistics->deviation_mps = deviation_mps;
    statistics->short_deviation_mps =
        update_mean(statistics->short_deviation_mps, deviation_mps, short_weight);
    statistics->medium_deviation_mps =
        update_mean(statistics->medium_deviation_mps, deviation_mps, medium_weight);
    statistics->medium_trend_mps = update_mean(statistics->medium_trend_mps, trend, medium_weight);
    statistics->long_trend_mps = update_mean(statistics->long_trend_mps, trend, long_weight);
    statistics->rms_trend_mps = sqrt_float(
        update_mean(statistics->rms_trend_mps * statistics->rms_trend_mps, trend * trend, long_weight));
}

/* Starts a track at the fix of `state`, and keeps what has been learned about the vehicle. */
COMPACT void nw_init_path_state(nw_path_state *state, float speed_mps, nw_xy course)
{
    nw_zero_memory(&state->sample_index, sizeof *state - offsetof(nw_path_state, sample_index));
    state->north.x = 1.0f;
    state->uncertainty_mps = MAX_VEHICLE_SPEED_MPS;
    if (speed_mps >= 0.0f) {
        state->mean_speed_mps = speed_mps;
        state->uncertainty_mps = 1.5f * speed_mps;
        if (is_known(course.x)) {
            state->velocity_mps = state->mean_velocity_mps = scale_xy(course, speed_mps);
            state->speed_mps = state->uncertainty_mps = speed_mps;
        }
    }
}

/* Returns a gain from 0 to 1 that suppresses a `velocity_mps` below `noise_mps`. */
COMPACT static float compute_noise_gate_gain(nw_xy velocity_mps, float noise_mps)
{
    float ratio = noise_mps * noise_mps / (compute_norm2(velocity_mps) + 1e-12f);
    return 1.0f / (1.0f + ratio * ratio * ratio);
}

/* `state` starts as a copy of `last`, which is `interval` before it. */
COMPACT void nw_advance_path_state(const nw_path_state *last, nw_path_state *state,
                                   const nw_sample_interval *interval, float speed_mps, nw_xy course)
{
    float dt_s = interval->dt_s;
    nw_xy step_velocity = scale_xy(interval->displacement_m, 1.0f / dt_s),
          change = subtract_xy(step_velocity, last->velocity_mps);
    float innovation_mps = nw_compute_norm(change),
          max_innovation_mps = MAX_ACCELERATION_MPS2 * dt_s + last->uncertainty_mps;
    if (innovation_mps > max_innovation_mps)
        step_velocity = add_scaled_xy(last->velocity_mps, change, max_innovation_mps / innovation_mps);
    float confirmed_speed_mps = nw_compute_norm(step_velocity), uncertainty_mps;
    nw_xy latest_velocity = step_velocity;
    if (speed_mps >= 0.0f) {
        latest_velocity = is_known(course.x)
                              ? scale_xy(course, speed_mps)
                              : scale_xy(step_velocity, speed_mps / (confirmed_speed_mps + 1e-20f));
        uncertainty_mps = nw_compute_norm(subtract_xy(latest_velocity, step_velocity));
        if (dt_s > MAX_GAP_S)
            step_velocity = latest_velocity;
        else if (uncertainty_mps > MAX_DISCREPANCY_MPS2 * dt_s)
            step_velocity = latest_velocity =
                innovation_mps < nw_compute_norm(subtract_xy(latest_velocity, last->velocity_mps))
                    ? step_velocity
                    : latest_velocity;
        confirmed_speed_mps = nw_min(speed_mps, confirmed_speed_mps);
    } else {
        uncertainty_mps = last->sample_index
                              ? nw_compute_norm(subtract_xy(step_velocity, last->mean_velocity_mps))
                              : confirmed_speed_mps + FIX_NOISE_M / dt_s;
    }
    state->sample_index++;
    state->mean_velocity_mps = step_velocity;
    state->uncertainty_mps = uncertainty_mps;
    state->confirmed_speed_mps = confirmed_speed_mps;

    nw_velocity_statistics *statistics = &state->statistics;
    nw_update_statistics(statistics, step_velocity, dt_s);
    change = subtract_xy(latest_velocity, statistics->mean_mps);
    float jitter = update_mean(last->jitter_mps, nw_min(nw_compute_norm(change), MAX_JITTER_MPS),
                               dt_s / (dt_s + JITTER_TIME_CONSTANT_S));
    nw_xy velocity =
        add_scaled_xy(statistics->mean_mps, change, compute_noise_gate_gain(change, 3.0f * jitter));
    state->velocity_mps = scale_xy(velocity, compute_noise_gate_gain(velocity, 1.5f * jitter));
    state->speed_mps = nw_load_norm(&state->velocity_mps);
    state->jitter_mps = jitter;

    float capped_dt_s = nw_min(dt_s, MAX_GAP_S);
    state->mean_speed_mps = update_mean(last->mean_speed_mps, confirmed_speed_mps,
                                        capped_dt_s / nw_min(statistics->history_s, MEDIUM_TIME_CONSTANT_S));
    if (confirmed_speed_mps > MIN_MOVING_SPEED_MPS)
        state->moving_s += capped_dt_s;
    if (!(nw_min(confirmed_speed_mps, nw_load_norm(&statistics->slow_mean_mps)) > MIN_MOVING_SPEED_MPS))
        capped_dt_s = 0.0f;
    float sustained_mps = nw_min(nw_min(confirmed_speed_mps, last->confirmed_speed_mps),
                                 nw_compute_norm(add_xy(step_velocity, last->mean_velocity_mps)) / 2);
    state->observed_max_speed_mps = nw_max(
        last->observed_max_speed_mps * (1.0f - capped_dt_s / MAX_SPEED_TIME_CONSTANT_S), sustained_mps);
    state->prior_weight = last->prior_weight * (1.0f - capped_dt_s / PRIOR_TIME_CONSTANT_S);
}

COMPACT float nw_estimate_max_speed_mps(const nw_coast *coast)
{
    const nw_path_state *state = &coast->latest;
    return nw_max(nw_max(state->observed_max_speed_mps, state->speed_mps),
                  state->prior_weight * coast->assumed_max_speed_mps);
}
