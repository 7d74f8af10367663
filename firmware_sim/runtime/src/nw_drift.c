/* An inertial unit's error radius. See nw_drift.h. MIT licence.
 *
 * This comment defines the channels, and docs/formats.md the radius that follows from them.
 *
 * R = 6,371,000 m, Ω = 7.2921151467e-5 rad/s, g = 9.80665 m/s² and ω² = g/R. Horizontal vectors are complex
 * numbers, and z̄ is the conjugate of z.
 *
 * From samples to legs. The first sample's heading and speed count from the last fix, which is the first
 * settled sample. A missing value, or a speed over max_speed_mps, is replaced by the last known one. An
 * unknown first heading starts as 0. For each sample, take the span, the turn (wrapped to −180° up to 180°,
 * and 0 if either heading is unknown) and the change of speed since the last settled sample. Cut them into
 * ⌈max(span / 20 s, |turn| / 20°)⌉ equal legs, and apply these to the settled state. If the span is 0.9973 s
 * or more, this sample and the result become the settled ones. Otherwise the result serves only for this
 * sample's radius. If the settled heading is unknown, the next known one replaces it.
 *
 * At the fix: age t = 0, speed v, forward F = e^(i·heading), pole P = cos lat, P_z = −sin lat, turned θ = 0,
 * sensed S = 0, and two walks W₀ = W₁ = 0. Each of 17 channels has a complex tilt T, velocity V and position
 * X. All are 0, but for V₀ = 1. A channel after the first two need not be followed if both its weights are 0.
 * A leg has a duration d, a turn φ in radians and an end speed v′. A prime marks the value after it.
 *
 *     m = (v + v′)/2        a = m d / R        ψ = φ + a P_z Im(F e^(iφ/2) / P)
 *     M = F e^(iψ/2)        F′ = F e^(iψ)      G = m M
 *     P′ = P + a P_z M      P_z′ = P_z − a Re(M P̄)      s = i Ω P_z′
 *     force  f = (v′ F′ − v F)/d + 2 s G       rate  r = Ω P′ − i G / R
 *     A = M and α = ψ for a strapdown unit;    A = 1 and α = 0 for a platform
 *     ΔS = f Ā d            S′ = S + ΔS        θ′ = θ + α        t′ = t + d
 *
 *     channel      0  1  2  3  4     5  6    7  8    9  10   11 to 15  16
 *     tilt rate u  0  0  0  A  Aα/d  0  0    f  A²f̄  r  A²r̄  r e       A f f̄
 *     push p       0  1  A  0  0     f  A²f̄  0  0    0  0    −i f e    0
 *
 * For channels 11 to 15, e is 1, t + d/2, θ + α/2, Re(S + ΔS/2) and Im(S + ΔS/2). Then, for each channel:
 *
 *     ΔT = (u g − T s) d
 *     b  = T + p − ω² X − 2 s V
 *     ΔX = (V + (b + (ΔT − ω² V d)/3) d/2) d
 *     T′ = T + ΔT      V′ = V + (b + (ΔT − ω² ΔX)/2) d      X′ = X + ΔX
 *     Wₖ′ = Wₖ + Re(Xₖ + ΔXₖ/2)² d      for k = 0 and 1
 */
#include "nw_core.h"

#define EARTH_RADIUS_M 6371000.0f
#define EARTH_RAD_S 7.2921151467e-5f
#define GRAVITY_MPS2 9.80665f
#define SCHULER_RATE_SQUARED (GRAVITY_MPS2 / EARTH_RADIUS_M)
#define SCHULER_DEG_S 0.0710851950f
#define ARCMIN_RAD (RAD_PER_DEG / 60)
#define DEG_H_RAD_S (RAD_PER_DEG / 3600)
#define NO_LIMIT 1e30f
#define MAX_COMPONENT_COUNT 24

/* After the channels, the trend has two random walks and a constant. The LSSVM also takes three conditions:
 * the elapsed time, |sin latitude| and the speed. */
enum { WALK_COUNT = 2, EXTRA_TERM_COUNT = WALK_COUNT + 1, CONDITION_COUNT = 3 };

static inline float square_float(float x) { return x * x; }

/* ---- Opening. ---- */

NOINLINE static float read_float_or_default(nw_reader *reader, nw_value map, const char *name,
                                            float default_value)
{
    return nw_find_value(reader, map, name) ? nw_read_float(reader, map, name) : default_value;
}

OPTIMIZE_SIZE static void read_fields(nw_reader *reader, nw_value file, nw_model *model)
{
    nw_drift_fields *drift = &model->as.drift;
    nw_value envelope = nw_find_value(reader, file, "envelope"), unit = nw_find_value(reader, file, "unit");
    nw_value mount = nw_find_value(reader, unit, "mount");
    size_t term_count = 0;
    drift->trend = nw_read_array(reader, file, "trend", NULL, &term_count);
    drift->channel_count = term_count - EXTRA_TERM_COUNT;
    if (!nw_require_condition(reader, drift->channel_count == NW_CHANNEL_COUNT ||
                                          drift->channel_count == NW_CHANNEL_COUNT - 1))
        return;
    nw_read_lssvm(reader, file, term_count + CONDITION_COUNT, &drift->lssvm);
    drift->is_strapdown = (uint8_t)nw_is_text(reader, mount, "strapdown");
    drift->scale = read_float_or_default(reader, file, "scale", 1.0f);
    drift->tilt_weights = nw_read_vector(reader, envelope, "tilt_weights", term_count - 1);
    drift->max_elapsed_s = nw_read_float(reader, envelope, "max_elapsed_s");
    drift->max_speed_mps = nw_read_float(reader, envelope, "max_speed_mps");
    drift->max_sin_lat = nw_read_float(reader, envelope, "max_sin_lat");
    drift->max_force_mps2 = nw_read_float(reader, envelope, "max_force_mps2");
    drift->max_turn_rad_s = read_float_or_default(reader, envelope, "max_turn_rad_s", NO_LIMIT);

    nw_budget *budget = &drift->budget;
    budget->heading_rad = ARCMIN_RAD * read_float_or_default(reader, unit, "initial_heading_arcmin", 0.0f);
    budget->gyro_bias_rad_s = DEG_H_RAD_S * read_float_or_default(reader, unit, "gyro_bias_deg_h", 0.0f);
    budget->gyro_rad_s_per_g =
        DEG_H_RAD_S * read_float_or_default(reader, unit, "gyro_g_sensitivity_deg_h_g", 0.0f);
    budget->gyro_scale = 1e-6f * read_float_or_default(reader, unit, "gyro_scale_ppm", 0.0f);
    budget->gyro_misalignment_rad =
        ARCMIN_RAD * read_float_or_default(reader, unit, "gyro_misalignment_arcmin", 0.0f);
    budget->accel_scale = 1e-6f * read_float_or_default(reader, unit, "accel_scale_ppm", 0.0f);
    budget->accel_misalignment_rad =
        ARCMIN_RAD * read_float_or_default(reader, unit, "accel_misalignment_arcmin", 0.0f);

    nw_require_condition(reader, (drift->is_strapdown || nw_is_text(reader, mount, "platform")) &&
                                     drift->scale > 0.0f && drift->max_elapsed_s <= 86400.0f &&
                                     drift->max_sin_lat < 1.0f &&
                                     drift->lssvm.component_count <= MAX_COMPONENT_COUNT);
    drift->active_channel_count = 0;
    for (size_t k = 0;
         k < term_count && reader->status == NW_OK && nw_require_condition(reader, drift->trend[k] >= 0.0f);
         k++)
        if (k < WALK_COUNT ||
            (k < drift->channel_count && (drift->trend[k] > 0.0f || drift->tilt_weights[k] != 0.0f)))
            drift->active_channels[drift->active_channel_count++] = (uint8_t)k;
}

nw_status nw_open_drift(nw_model *model, const void *file, size_t size)
{
    return nw_open_kind(model, &nw_drift_driver, file, size);
}

/* ---- Path features. Each signal of the path drives a Schuler oscillator, called a channel. ---- */

/* Propagates `features` over one leg of constant turn rate and constant acceleration. */
NOINLINE static void propagate_leg(const nw_drift_fields *drift, nw_features *features, float dt_s,
                                   float true_turn_deg, float end_speed_mps)
{
    float mean_speed_mps = (features->speed_mps + end_speed_mps) / 2;
    float arc_rad = mean_speed_mps * dt_s / EARTH_RADIUS_M;
    nw_xy mid_forward = true_turn_deg == 0.0f
                            ? features->forward
                            : multiply_xy(features->forward, nw_to_unit_vector(true_turn_deg / 2));
    float eastward = multiply_xy(mid_forward, conjugate_xy(features->pole)).y / compute_norm2(features->pole);
    float turn_deg = true_turn_deg + arc_rad * eastward * features->pole_z / RAD_PER_DEG;
    nw_xy half_turn = nw_to_unit_vector(turn_deg / 2);
    mid_forward = multiply_xy(features->forward, half_turn);
    nw_xy forward = multiply_xy(mid_forward, half_turn),
          ground_velocity = scale_xy(mid_forward, mean_speed_mps);
    nw_xy pole = add_scaled_xy(features->pole, mid_forward, arc_rad * features->pole_z);
    features->pole_z -= arc_rad * multiply_xy(mid_forward, conjugate_xy(features->pole)).x;
    float vertical_rate_rad_s = EARTH_RAD_S * features->pole_z;

    /* The change of velocity over the leg, in a form that avoids cancellation. */
    nw_xy delta_mps =
        make_xy((end_speed_mps - features->speed_mps) * half_turn.x, 2.0f * mean_speed_mps * half_turn.y);
    nw_xy force = add_scaled_xy(scale_xy(multiply_xy(mid_forward, delta_mps), 1.0f / dt_s),
                                multiply_by_i(ground_velocity), 2.0f * vertical_rate_rad_s);
    nw_xy rate =
        add_scaled_xy(scale_xy(pole, EARTH_RAD_S), multiply_by_i(ground_velocity), -1.0f / EARTH_RADIUS_M);
    nw_xy axis = drift->is_strapdown ? mid_forward : make_xy(1.0f, 0.0f), axis2 = multiply_xy(axis, axis);
    float axis_turn_rad = drift->is_strapdown ? turn_deg * RAD_PER_DEG : 0.0f;
    nw_xy sensed_delta_mps = scale_xy(multiply_xy(force, conjugate_xy(axis)), dt_s);
    nw_xy sensed_mps = add_scaled_xy(features->sensed_mps, sensed_delta_mps, 0.5f);
    /* Heading errors: initial, then from the vertical gyro's bias, scale and g-sensitivity (two axes). */
    const float heading_errors[] = {1.0f, features->elapsed_s + dt_s / 2,
                                    features->turned_rad + axis_turn_rad / 2, sensed_mps.x, sensed_mps.y};
    const float previous_positions[WALK_COUNT] = {features->channels[0].position.x,
                                                  features->channels[1].position.x};

    for (size_t i = 0; i < drift->active_channel_count; i++) {
        nw_xy tilt_rate = make_xy(0.0f, 0.0f), force_error = tilt_rate;
        switch (drift->active_channels[i]) {
        case 0: break;                                                   /* initial velocity */
        case 1: force_error.x = 1.0f; break;                             /* initial tilt */
        case 2: force_error = axis; break;                               /* accelerometer bias */
        case 3: tilt_rate = axis; break;                                 /* gyro bias */
        case 4: tilt_rate = scale_xy(axis, axis_turn_rad / dt_s); break; /* gyro misalignment in a turn */
        case 5: force_error = force; break; /* accelerometer scale, misalignment */
        case 6: force_error = multiply_xy(axis2, conjugate_xy(force)); break;
        case 7: tilt_rate = force; break; /* g-sensitivity */
        case 8: tilt_rate = multiply_xy(axis2, conjugate_xy(force)); break;
        case 9: tilt_rate = rate; break; /* gyro scale and misalignment */
        case 10: tilt_rate = multiply_xy(axis2, conjugate_xy(rate)); break;
        case 16: tilt_rate = scale_xy(axis, compute_norm2(force)); break; /* g²-sensitivity */
        default:
            tilt_rate = scale_xy(rate, heading_errors[drift->active_channels[i] - 11]);
            force_error = scale_xy(multiply_by_i(force), -heading_errors[drift->active_channels[i] - 11]);
        }
        nw_channel *channel = &features->channels[i];
        nw_xy tilt_delta = add_scaled_xy(scale_xy(tilt_rate, GRAVITY_MPS2 * dt_s),
                                         multiply_by_i(channel->tilt), -vertical_rate_rad_s * dt_s);
        nw_xy acceleration =
            add_scaled_xy(add_xy(channel->tilt, force_error), channel->position, -SCHULER_RATE_SQUARED);
        acceleration =
            add_scaled_xy(acceleration, multiply_by_i(channel->velocity), -2.0f * vertical_rate_rad_s);
        nw_xy change = add_scaled_xy(tilt_delta, channel->velocity,
                                     -SCHULER_RATE_SQUARED * dt_s); /* of the acceleration */
        nw_xy position_delta = scale_xy(
            add_scaled_xy(channel->velocity, add_scaled_xy(acceleration, change, 1.0f / 3), dt_s / 2), dt_s);
        acceleration = add_scaled_xy(acceleration,
                                     add_scaled_xy(tilt_delta, position_delta, -SCHULER_RATE_SQUARED), 0.5f);
        channel->tilt = add_xy(channel->tilt, tilt_delta);
        channel->velocity = add_scaled_xy(channel->velocity, acceleration, dt_s);
        channel->position = add_xy(channel->position, position_delta);
    }

    for (size_t i = 0; i < WALK_COUNT; i++)
        features->walks[i] +=
            square_float((previous_positions[i] + features->channels[i].position.x) / 2) * dt_s;
    features->elapsed_s += dt_s;
    features->speed_mps = end_speed_mps;
    features->forward = scale_xy(forward, 1.5f - 0.5f * compute_norm2(forward)); /* renormalises */
    features->pole = pole;
    features->turned_rad += axis_turn_rad;
    features->sensed_mps = add_xy(features->sensed_mps, sensed_delta_mps);
}

/* Returns a ratio that exceeds 1 if the tilt or the latitude is outside the envelope. */
NOINLINE static float compute_envelope_ratio(const nw_drift_fields *drift, const nw_features *features)
{
    const float *weights = drift->tilt_weights;
    float ratio = weights[drift->channel_count] * features->elapsed_s + weights[drift->channel_count + 1];
    for (size_t i = 0; i < drift->active_channel_count; i++)
        ratio = multiply_add(weights[drift->active_channels[i]], compute_norm2(features->channels[i].tilt),
                             ratio);
    return abs_float(features->pole_z) <= drift->max_sin_lat ? ratio : NO_LIMIT;
}

/* Returns the weighted sum of the features, which the LSSVM corrects. Stores the active terms in `terms`. */
NOINLINE static float compute_trend(const nw_drift_fields *drift, const nw_features *features, float *terms)
{
    float sum = 0.0f;
    for (size_t i = 0; i < drift->active_channel_count; i++)
        sum += terms[drift->active_channels[i]] =
            drift->trend[drift->active_channels[i]] * compute_norm2(features->channels[i].position);
    for (size_t i = 0; i < EXTRA_TERM_COUNT; i++)
        sum += terms[drift->channel_count + i] =
            drift->trend[drift->channel_count + i] * (i < WALK_COUNT ? features->walks[i] : 1.0f);
    return sum;
}

/* ---- From samples to legs. ---- */

/* Samples accumulate for this long before they are committed to the features. The result is then independent
 * of the sample rate, and one addition per second keeps float32 rounding small for hours. */
#define COMMIT_INTERVAL_S 0.9973f
#define MAX_LEG_S 20.0f
#define MAX_LEG_TURN_DEG 20.0f

/* Adds the change of velocity beyond max_force_mps2 to excess_mps. Rates are averaged over at least 1 s to
 * suppress sensor noise. Returns false for a manoeuvre outside the envelope of a format 1 model. */
static int accumulate_excess_velocity(const nw_drift_fields *drift, nw_features *features, float span_s,
                                      float turn_rad, float end_speed_mps)
{
    float duration_s = max_float(span_s, 1.0f);
    float delta_mps = sqrt_float(compute_norm2(
        make_xy(end_speed_mps - features->speed_mps, turn_rad * (end_speed_mps + features->speed_mps) / 2)));
    features->excess_mps += max_float(delta_mps - drift->max_force_mps2 * duration_s, 0.0f);
    return drift->channel_count == NW_CHANNEL_COUNT ||
           (features->excess_mps == 0.0f && abs_float(turn_rad) <= drift->max_turn_rad_s * duration_s);
}

/* Propagates `features` from the last committed sample to the latest sample. */
NOINLINE static nw_status propagate_pending(const nw_path *path, nw_features *features)
{
    const nw_drift_fields *drift = &path->model->as.drift;
    float span_s = path->pending_s, speed_mps = path->speed_mps.value;
    float turn_deg = path->heading_deg.value - path->committed_heading_deg;
    if (span_s < 1e-9f)
        return NW_OK;
    turn_deg =
        is_finite(turn_deg) ? turn_deg + 360.0f * (float)ceil_to_int((-180.0f - turn_deg) / 360.0f) : 0.0f;
    if (!(features->elapsed_s + span_s <= drift->max_elapsed_s) ||
        !accumulate_excess_velocity(drift, features, span_s, turn_deg * RAD_PER_DEG, speed_mps))
        return NW_OUTSIDE_ENVELOPE;
    float leg_count =
        (float)ceil_to_int(max_float(span_s / MAX_LEG_S, abs_float(turn_deg) / MAX_LEG_TURN_DEG));
    float delta_mps = (speed_mps - features->speed_mps) / leg_count;
    for (float remaining_count = leg_count - 1.0f; remaining_count >= 0.0f; remaining_count -= 1.0f) {
        propagate_leg(drift, features, span_s / leg_count, turn_deg / leg_count,
                      speed_mps - delta_mps * remaining_count);
        if (!(compute_envelope_ratio(drift, features) <= 1.0f))
            return NW_OUTSIDE_ENVELOPE;
    }
    return NW_OK;
}

OPTIMIZE_SIZE nw_status nw_path_start(nw_path *path, const nw_model *model, float lat_deg,
                                      float fix_radius95_m)
{
    nw_features *features = &path->committed;
    nw_fill_array(&features->elapsed_s, sizeof *features / sizeof(float), 0.0f);
    path->model = model;
    if (model->kind != NW_DRIFT)
        return path->status = NW_WRONG_KIND;
    if (!(abs_float(lat_deg) <= 90.0f && fix_radius95_m >= 0.0f && is_finite(fix_radius95_m)))
        return path->status = NW_BAD_INPUT;
    path->fix_radius95_m = fix_radius95_m;
    path->heading_deg.value = path->speed_mps.value = path->committed_heading_deg = UNKNOWN;
    path->heading_deg.missing_duration_s = path->speed_mps.missing_duration_s = 0.0f;
    path->heading_deg.is_missing = path->speed_mps.is_missing = path->is_too_fast = 0;
    path->observed_max_speed_mps = path->pending_s = path->pending_error_s = 0.0f;

    const nw_xy pole = nw_to_unit_vector(lat_deg);
    features->forward.x = features->channels[0].velocity.x = 1.0f;
    features->pole.x = pole.x;
    features->pole_z = -pole.y;
    return path->status =
               compute_envelope_ratio(&model->as.drift, features) <= 1.0f ? NW_OK : NW_OUTSIDE_ENVELOPE;
}

/* A path that was zeroed and never started has no model. */
static nw_status get_path_status(const nw_path *path) { return path->model ? path->status : NW_WRONG_KIND; }

NOINLINE static void update_reading(nw_reading *reading, float dt_s, float value, float max_value)
{
    reading->since_first_missing_s =
        (reading->missing_duration_s > 0.0f ? reading->since_first_missing_s : 0.0f) + dt_s;
    reading->is_missing = !(abs_float(value) <= max_value);
    if (reading->is_missing)
        reading->missing_duration_s += dt_s;
    else
        reading->value = value;
}

nw_status nw_path_step(nw_path *path, float dt_s, float heading_deg, float speed_mps)
{
    if (get_path_status(path) != NW_OK)
        return get_path_status(path);
    if (!is_finite(dt_s) || dt_s < 0.0f)
        return path->status = NW_BAD_INPUT;
    const int speed_was_known = is_finite(path->speed_mps.value);
    update_reading(&path->heading_deg, dt_s, heading_deg, MAX_ANGLE_DEG);
    update_reading(&path->speed_mps, dt_s, speed_mps, path->model->as.drift.max_speed_mps);
    path->is_too_fast = path->speed_mps.is_missing && is_finite(speed_mps);

    float corrected_s = dt_s - path->pending_error_s, sum_s = path->pending_s + corrected_s; /* Kahan */
    path->pending_error_s = (sum_s - path->pending_s) - corrected_s;
    path->pending_s = sum_s;
    if (!is_finite(path->speed_mps.value))
        return NW_OK;
    path->observed_max_speed_mps = max_float(path->observed_max_speed_mps, abs_float(path->speed_mps.value));
    if (!is_finite(path->committed_heading_deg)) /* the first known heading is not a turn */
        path->committed_heading_deg = path->heading_deg.value;
    if (!speed_was_known) { /* the first known motion applies from the fix */
        path->committed.speed_mps = speed_mps;
        path->committed_heading_deg = path->heading_deg.value;
        if (is_finite(path->heading_deg.value))
            path->committed.forward = nw_to_unit_vector(path->heading_deg.value);
    }
    if (sum_s >= COMMIT_INTERVAL_S) {
        path->status = propagate_pending(path, &path->committed);
        path->committed_heading_deg = path->heading_deg.value;
        path->pending_s = path->pending_error_s = 0.0f;
    }
    return path->status;
}

/* Returns NW_OK if the latest sample can have a radius. */
static nw_status get_sample_status(const nw_path *path)
{
    if (get_path_status(path) != NW_OK)
        return get_path_status(path);
    return path->is_too_fast || !is_finite(path->speed_mps.value) ? NW_OUTSIDE_ENVELOPE : NW_OK;
}

/* Computes the features at the latest sample, without committing them. */
NOINLINE static nw_status compute_current_features(const nw_path *path, nw_features *current)
{
    const nw_features *features = &path->committed;
    current->elapsed_s = features->elapsed_s;
    current->speed_mps = features->speed_mps;
    current->pole_z = features->pole_z;
    current->turned_rad = features->turned_rad;
    current->excess_mps = features->excess_mps;
    current->walks[0] = features->walks[0];
    current->walks[1] = features->walks[1];
    current->forward = features->forward;
    current->pole = features->pole;
    current->sensed_mps = features->sensed_mps;
    for (size_t i = 0; i < path->model->as.drift.active_channel_count; i++)
        current->channels[i] = features->channels[i];
    return propagate_pending(path, current);
}

/* ---- Inflation for unobserved manoeuvres. ---- */

#define UNOBSERVED_FORCE_MPS2 GRAVITY_MPS2 /* a bank of 45°, or the grip of a car's tyres */
#define UNOBSERVED_TURN_DEG_S 30.0f        /* a car at a street corner */
#define MIN_ASSUMED_MAX_SPEED_MPS 15.0f
#define LINE_95_SIGMAS 1.96f
#define CIRCLE_95_SIGMAS 2.4477f

/* Returns the squared inflation for `reading`, assumed to stay missing for `ahead_s` if it is missing. The
 * manoeuvre changes the velocity by up to `change_mps`, and rotates the sensors at `turn_deg_s`. */
NOINLINE static float compute_reading_inflation_m2(const nw_budget *budget, const nw_reading *reading,
                                                   float elapsed_s, float ahead_s, float change_mps,
                                                   float turn_deg_s)
{
    if (!(reading->missing_duration_s > 0.0f))
        return 0.0f;
    float missing_duration_s = reading->missing_duration_s + (reading->is_missing ? ahead_s : 0.0f);
    float ramp_s = min_float(missing_duration_s, change_mps / UNOBSERVED_FORCE_MPS2),
          delta_mps = UNOBSERVED_FORCE_MPS2 * ramp_s;
    float deviation_m = delta_mps * (missing_duration_s - ramp_s / 2),
          turn_deg = min_float(turn_deg_s * missing_duration_s, 180.0f);
    float error2 = square_float(budget->heading_rad) +
                   square_float(budget->gyro_scale * turn_deg * RAD_PER_DEG) +
                   (square_float(budget->gyro_bias_rad_s) + square_float(budget->gyro_rad_s_per_g)) *
                       square_float(elapsed_s) +
                   square_float(budget->accel_scale) + square_float(budget->accel_misalignment_rad);
    float tilt2 = square_float(budget->gyro_misalignment_rad * 2.0f * nw_to_unit_vector(turn_deg / 2).y) +
                  square_float(budget->gyro_rad_s_per_g * delta_mps / GRAVITY_MPS2);
    float half_phase_deg = min_float(SCHULER_DEG_S / 2 * (reading->since_first_missing_s + ahead_s), 90.0f);
    float m_per_rad = 2.0f * EARTH_RADIUS_M * square_float(nw_to_unit_vector(half_phase_deg).y);
    return error2 * square_float(LINE_95_SIGMAS * deviation_m) +
           tilt2 * square_float(CIRCLE_95_SIGMAS * m_per_rad);
}

/* ---- The radius and the countdown. ---- */

/* The margin on the radius rises linearly with excess_mps, to its maximum of 2 at this value. */
#define DOUBLING_EXCESS_MPS 1500.0f

/* The trend's square root times the LSSVM's factor, the scale that the host learned, and any margin. */
NOINLINE static float compute_model_radius_m(const nw_drift_fields *drift, const nw_features *features)
{
    float inputs[NW_CHANNEL_COUNT + EXTRA_TERM_COUNT + CONDITION_COUNT], components[MAX_COMPONENT_COUNT];
    const size_t term_count = drift->channel_count + EXTRA_TERM_COUNT;
    nw_fill_array(inputs, drift->channel_count, 0.0f);
    float trend_m2 = compute_trend(drift, features, inputs);
    for (size_t k = 0; k < term_count; k++)
        inputs[k] = sqrt_float(inputs[k] / trend_m2);
    inputs[term_count] = features->elapsed_s;
    inputs[term_count + 1] = abs_float(features->pole_z);
    inputs[term_count + 2] = abs_float(features->speed_mps);
    float margin = 1.0f + min_float(features->excess_mps / DOUBLING_EXCESS_MPS, 1.0f);
    return sqrt_float(trend_m2) * drift->scale * margin *
           nw_exp(nw_evaluate_lssvm(&drift->lssvm, inputs, components));
}

/* Without a heading, the vehicle may reverse its course. Without a speed, it may stop or reach its
 * maximum. */
NOINLINE static float compute_inflation_m(const nw_path *path, float elapsed_s, float ahead_s)
{
    const nw_drift_fields *drift = &path->model->as.drift;
    if (!(path->heading_deg.missing_duration_s + path->speed_mps.missing_duration_s > 0.0f))
        return 0.0f;
    float heading_m2 = compute_reading_inflation_m2(&drift->budget, &path->heading_deg, elapsed_s, ahead_s,
                                                    2.0f * path->observed_max_speed_mps,
                                                    drift->is_strapdown ? UNOBSERVED_TURN_DEG_S : 0.0f);
    float speed_m2 = compute_reading_inflation_m2(
        &drift->budget, &path->speed_mps, elapsed_s, ahead_s,
        max_float(path->observed_max_speed_mps, MIN_ASSUMED_MAX_SPEED_MPS), 0.0f);
    return max_float(drift->scale, 1.0f) * sqrt_float(heading_m2 + speed_m2);
}

nw_status nw_radius(const nw_path *path, float *radius95_m)
{
    nw_features current;
    const nw_features *features = &path->committed;
    nw_status status = get_sample_status(path);
    if (status == NW_OK && path->pending_s > 0.0f) {
        status = compute_current_features(path, &current);
        features = &current;
    }
    *radius95_m = UNKNOWN;
    if (status != NW_OK)
        return status;
    float drift_m = compute_model_radius_m(&path->model->as.drift, features) +
                    compute_inflation_m(path, features->elapsed_s, 0.0f);
    return nw_store_output(sqrt_float(square_float(drift_m) + square_float(path->fix_radius95_m)),
                           radius95_m);
}

/* The countdown propagates in legs that double the outage's age, clamped to these lengths. The maximum is
 * 1/17 of the Schuler period. It then bisects the leg in which the limit was exceeded. */
#define MIN_COUNTDOWN_LEG_S 16.0f
#define MAX_COUNTDOWN_LEG_S 300.0f
#define BISECTION_COUNT 4
/* The LSSVM runs at the start, and once more when the radius reaches this fraction of the limit. */
#define REFRESH_RATIO 0.9f

nw_status nw_seconds_to_limit(const nw_path *path, float limit_m, float *seconds)
{
    nw_features features;
    nw_status status = limit_m > 0.0f && limit_m < 1e18f ? get_sample_status(path) : NW_BAD_INPUT;
    if (status == NW_OK)
        status = compute_current_features(path, &features);
    *seconds = UNKNOWN;
    if (status != NW_OK)
        return status;
    const nw_drift_fields *drift = &path->model->as.drift;
    const float max_drift_m =
        sqrt_float(max_float(square_float(limit_m) - square_float(path->fix_radius95_m), 1e-30f));
    float terms[NW_CHANNEL_COUNT + EXTRA_TERM_COUNT], factor = 0.0f;
    const float end_s = min_float(NW_HORIZON_S, drift->max_elapsed_s - features.elapsed_s);

    /* `lower_ratio` and `upper_ratio` bracket 1. Each is the larger of the ratios to the limit and the
     * envelope. */
    float ahead_s = 0.0f, lower_s = 0.0f, lower_ratio = 0.0f, upper_s = 0.0f, upper_ratio = 0.0f;
    for (int bisection_count = 0, refresh_count = 0, should_run_lssvm = 1;;) {
        float trend_m = sqrt_float(compute_trend(drift, &features, terms)), next_s;
        if (should_run_lssvm)
            factor = compute_model_radius_m(drift, &features) / trend_m;
        float radius_m = factor * trend_m + compute_inflation_m(path, features.elapsed_s, ahead_s);
        float ratio = max_float(compute_envelope_ratio(drift, &features), radius_m / max_drift_m);
        if (!is_finite(ratio))
            return NW_OUTSIDE_ENVELOPE;
        should_run_lssvm = ratio >= REFRESH_RATIO && ahead_s > 0.0f && !refresh_count++;
        if (should_run_lssvm)
            continue;
        if (ratio < 1.0f)
            lower_s = ahead_s, lower_ratio = ratio;
        else
            upper_s = ahead_s, upper_ratio = ratio;
        if (upper_ratio > 0.0f && (upper_s == 0.0f || bisection_count++ == BISECTION_COUNT))
            return nw_store_output(
                lower_s + (upper_s - lower_s) * (1.0f - lower_ratio) / (upper_ratio - lower_ratio), seconds);
        if (upper_ratio > 0.0f)
            next_s = (lower_s + upper_s) / 2;
        else if (ahead_s < end_s)
            next_s = min_float(
                ahead_s + min_float(max_float(features.elapsed_s, MIN_COUNTDOWN_LEG_S), MAX_COUNTDOWN_LEG_S),
                end_s);
        else
            return nw_store_output(max_float(end_s, 0.0f), seconds);
        propagate_leg(drift, &features, next_s - ahead_s, 0.0f, features.speed_mps);
        ahead_s = next_s;
    }
}

/* ---- The driver. ---- */

static nw_status start_from_row(void *state, const nw_model *model, const float *row, size_t width)
{
    return width == 2 ? nw_path_start((nw_path *)state, model, row[0], row[1]) : NW_BAD_INPUT;
}

static nw_status process_row(void *state, const float *row, size_t width, float *outputs)
{
    if (width != 3)
        return NW_BAD_INPUT;
    nw_path_step((nw_path *)state, row[0], row[1], row[2]);
    return nw_radius((nw_path *)state, outputs);
}

static nw_status compute_countdown(const void *state, float limit_m, float *seconds)
{
    return nw_seconds_to_limit((const nw_path *)state, limit_m, seconds);
}

/* In format 1, a row of inputs is a whole outage: the start, a limit, then the steps. A row of outputs is
 * the last radius, and a countdown that was found in coarser steps and is not compared. */
OPTIMIZE_SIZE nw_status nw_path_self_test(const nw_model *model, nw_path *scratch)
{
    if (model->kind != NW_DRIFT)
        return NW_WRONG_KIND;
    nw_reader reader;
    float row[3];
    nw_value tests = nw_find_tests(model, &reader);
    if (model->format > 1 || !tests)
        return nw_run_tests(model, scratch, row, ARRAY_LENGTH(row));
    size_t outage_count = 0, width = 0, output_count = 2;
    const float *inputs = nw_read_array(&reader, tests, "inputs", &outage_count, &width);
    const float *expected = nw_read_array(&reader, tests, "outputs", &outage_count, &output_count);
    for (; nw_require_condition(&reader, width >= 6) && outage_count--;
         inputs += width, expected += output_count) {
        start_from_row(scratch, model, inputs, 2);
        for (size_t offset = 3; offset + 3 <= width; offset += 3)
            process_row(scratch, inputs + offset, 3, row);
        nw_require_condition(&reader, nw_is_within_tolerance(row[0], expected[0], 0.0f));
    }
    return reader.status == NW_OK ? NW_OK : NW_SELF_TEST_FAILED;
}

static nw_status run_self_test(const nw_model *model)
{
    nw_path path;
    return nw_path_self_test(model, &path);
}

const nw_driver nw_drift_driver = {
    "drift", NW_DRIFT, 1, read_fields, start_from_row, process_row, compute_countdown, run_self_test};
