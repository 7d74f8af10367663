/* The `drift` kind: an inertial unit's error radius through an outage. Include navwatch.h. MIT licence. */
#ifndef NW_DRIFT_H
#define NW_DRIFT_H

#include "nw_types.h"

/* ---- Private. ---- */

#define NW_CHANNEL_COUNT 17

/* The terms of the unit's error budget that an unobserved manoeuvre excites, in SI units. */
typedef struct {
    float heading_rad, gyro_bias_rad_s, gyro_rad_s_per_g, gyro_scale, gyro_misalignment_rad, accel_scale,
        accel_misalignment_rad;
} nw_budget;

typedef struct {
    nw_lssvm lssvm;
    const float *trend, *tilt_weights;
    size_t channel_count, active_channel_count;
    uint8_t active_channels[NW_CHANNEL_COUNT]; /* indices of the channels that are propagated */
    uint8_t is_strapdown;
    float scale, max_elapsed_s, max_speed_mps, max_sin_lat, max_force_mps2, max_turn_rad_s;
    nw_budget budget;
} nw_drift_fields;

typedef struct {
    nw_xy tilt, velocity, position;
} nw_channel;

typedef struct {
    float elapsed_s, speed_mps, pole_z, turned_rad, excess_mps, walks[2];
    nw_xy forward, pole, sensed_mps;
    nw_channel channels[NW_CHANNEL_COUNT];
} nw_features;

/* The heading or the speed. */
typedef struct {
    float value;                                     /* the last known value */
    float missing_duration_s, since_first_missing_s; /* total time missing; time since first missing */
    int is_missing;
} nw_reading;

typedef struct {
    const nw_model *model;
    nw_status status;
    int is_too_fast;
    float fix_radius95_m, committed_heading_deg, observed_max_speed_mps, pending_s, pending_error_s;
    nw_reading heading_deg, speed_mps;
    nw_features committed;
} nw_path;

/* ---- Calls. ---- */

nw_status nw_open_drift(nw_model *model, const void *file, size_t size);

/* Like nw_self_test, but uses `scratch` and so needs less stack. Call nw_path_start on it afterwards. */
nw_status nw_path_self_test(const nw_model *model, nw_path *scratch);

/* Call at the last fix. `fix_radius95_m` is added in quadrature: pass 0 if the unit file has position_m. */
nw_status nw_path_start(nw_path *path, const nw_model *model, float lat_deg, float fix_radius95_m);

/* Call with each sample, at any rate. `dt_s` is the time since the last sample (or the fix), `heading_deg` is
 * the true heading and `speed_mps` the ground speed. Pass NaN for a missing heading or speed: the last value
 * is held, and the radius is inflated for an unobserved manoeuvre. A speed outside the envelope counts as
 * missing, and that sample has no radius. After a negative or non-finite `dt_s` there is no radius until the
 * next nw_path_start. */
nw_status nw_path_step(nw_path *path, float dt_s, float heading_deg, float speed_mps);

/* The true position is within `radius95_m` of the dead-reckoned position with 95% probability. */
nw_status nw_radius(const nw_path *path, float *radius95_m);

/* Computes the time until the radius exceeds `limit_m` or the path leaves the envelope, at constant heading
 * and speed. It is 0 if the radius is already over the limit, and at most NW_HORIZON_S. */
nw_status nw_seconds_to_limit(const nw_path *path, float limit_m, float *seconds);

#endif
