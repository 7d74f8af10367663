/* The baseline for the drift model: direct propagation of the error equations.
 *
 * It propagates the seven error states' response to each error of the budget, and the covariance from random
 * walk, in single precision. It has the simple optimisations: the sparse equations are written out, errors
 * that are 0 or have no effect get no column, and the step is of second order, with the same legs and the
 * same countdown as the runtime. It has no model file, envelope or missing samples.
 *
 * onboard_direct.py writes budget.h, which defines STRAPDOWN, INITIAL, SOURCES and the two noise
 * densities. */
#include "firmware.h"
#include "nw_core.h"

#define EARTH_RADIUS_M 6371000.0f
#define EARTH_RAD_S 7.2921151467e-5f
#define GRAVITY_MPS2 9.80665f
#define SCHULER_RATE_SQUARED (GRAVITY_MPS2 / EARTH_RADIUS_M)

enum { RX, RY, VX, VY, PSI_X, PSI_Y, PSI_Z, STATES };

/* One sigma of this error adds `sigma` times a sensed quantity to a sensor: gyros 0 to 2, then
 * accelerometers. */
typedef struct {
    uint8_t sensor, driver;
    float sigma;
} error_source;

#include "budget.h"

typedef struct {
    float elapsed_s, heading_deg, speed_mps, pole_z;
    nw_xy forward, pole;
    float columns[ARRAY_LENGTH(INITIAL) + ARRAY_LENGTH(SOURCES)][STATES], noise[STATES][STATES];
} error_state;

/* The frame's rate and the specific force in the middle of a leg, in the wander frame. */
typedef struct {
    float dt_s, wx, wy, wz, fx, fy, fz;
} leg_dynamics;

/* Propagates one column `x`, with elements `stride` apart, under a gyro error and an accelerometer error. */
static inline __attribute__((always_inline)) void
propagate_column(float *x, int stride, const leg_dynamics *leg, nw_xy gyro, float gyro_z, nw_xy accel)
{
    nw_xy r = make_xy(x[RX * stride], x[RY * stride]), v = make_xy(x[VX * stride], x[VY * stride]);
    nw_xy psi = make_xy(x[PSI_X * stride], x[PSI_Y * stride]);
    float psi_z = x[PSI_Z * stride], dt_s = leg->dt_s;
    nw_xy psi_rate =
        add_scaled_xy(add_scaled_xy(gyro, multiply_by_i(psi), -leg->wz), make_xy(-leg->wy, leg->wx), psi_z);
    float psi_z_rate = multiply_add(leg->wy, psi.x, multiply_add(-leg->wx, psi.y, gyro_z));
    nw_xy lever = make_xy(leg->fy, -leg->fx);
    nw_xy a = add_scaled_xy(add_scaled_xy(accel, multiply_by_i(psi), leg->fz), lever, psi_z);
    a = add_scaled_xy(add_scaled_xy(a, multiply_by_i(v), -2.0f * leg->wz), r, -SCHULER_RATE_SQUARED);
    nw_xy jerk = add_scaled_xy(scale_xy(multiply_by_i(psi_rate), leg->fz), lever, psi_z_rate);
    nw_xy mean_v =
        add_scaled_xy(v, add_scaled_xy(a, add_scaled_xy(jerk, v, -SCHULER_RATE_SQUARED), dt_s / 3), dt_s / 2);
    r = add_scaled_xy(r, mean_v, dt_s);
    v = add_scaled_xy(v, add_scaled_xy(a, add_scaled_xy(jerk, mean_v, -SCHULER_RATE_SQUARED), dt_s / 2),
                      dt_s);
    psi = add_scaled_xy(psi, psi_rate, dt_s);
    x[RX * stride] = r.x, x[RY * stride] = r.y, x[VX * stride] = v.x, x[VY * stride] = v.y;
    x[PSI_X * stride] = psi.x, x[PSI_Y * stride] = psi.y;
    x[PSI_Z * stride] = multiply_add(psi_z_rate, dt_s, psi_z);
}

static void add_noise(error_state *errors, float dt_s)
{
    for (int i = VX; i < STATES; i++)
        errors->noise[i][i] += (i < PSI_X ? VELOCITY_NOISE : ANGLE_NOISE) * dt_s;
}

static void propagate_leg(error_state *errors, float dt_s, float true_turn_deg, float end_speed_mps)
{
    float speed_mps = (errors->speed_mps + end_speed_mps) / 2, arc_rad = speed_mps * dt_s / EARTH_RADIUS_M;
    float eastward = multiply_xy(errors->forward, conjugate_xy(errors->pole)).y / compute_norm2(errors->pole);
    float turn_deg = true_turn_deg + arc_rad * eastward * errors->pole_z / RAD_PER_DEG;
    nw_xy half_turn = nw_to_unit_vector(turn_deg / 2), mid_forward = multiply_xy(errors->forward, half_turn);
    nw_xy forward = multiply_xy(mid_forward, half_turn), ground_velocity = scale_xy(mid_forward, speed_mps);
    nw_xy pole = add_scaled_xy(errors->pole, mid_forward, arc_rad * errors->pole_z);
    errors->pole_z -= arc_rad * multiply_xy(mid_forward, conjugate_xy(errors->pole)).x;
    float wz = EARTH_RAD_S * errors->pole_z;
    nw_xy delta_mps =
        make_xy((end_speed_mps - errors->speed_mps) * half_turn.x, 2.0f * speed_mps * half_turn.y);
    nw_xy f = add_scaled_xy(scale_xy(multiply_xy(mid_forward, delta_mps), 1.0f / dt_s),
                            multiply_by_i(ground_velocity), 2.0f * wz);
    nw_xy w =
        add_scaled_xy(scale_xy(pole, EARTH_RAD_S), multiply_by_i(ground_velocity), -1.0f / EARTH_RADIUS_M);
    const leg_dynamics leg = {dt_s, w.x, w.y, wz, f.x, f.y, -GRAVITY_MPS2};

    const nw_xy zero = make_xy(0.0f, 0.0f), axis = STRAPDOWN ? mid_forward : make_xy(1.0f, 0.0f);
    w = multiply_xy(w, conjugate_xy(axis));
    f = multiply_xy(f, conjugate_xy(axis));
    wz += STRAPDOWN ? turn_deg * RAD_PER_DEG / dt_s : 0.0f;
    const float sensed[] = {1.0f, w.x, w.y, wz, f.x, f.y, leg.fz, f.x * f.x, f.y * f.y, leg.fz * leg.fz};

    float (*column)[STATES] = errors->columns;
    for (size_t i = 0; i < ARRAY_LENGTH(INITIAL); i++)
        propagate_column(*column++, 1, &leg, zero, 0.0f, zero);
    for (const error_source *source = SOURCES; source < SOURCES + ARRAY_LENGTH(SOURCES); source++, column++) {
        float error = source->sigma * sensed[source->driver];
        nw_xy along = scale_xy(source->sensor % 3 ? multiply_by_i(axis) : axis, error);
        if (source->sensor < 2)
            propagate_column(*column, 1, &leg, scale_xy(along, -1.0f), 0.0f, zero);
        else if (source->sensor == 2)
            propagate_column(*column, 1, &leg, zero, -error, zero);
        else
            propagate_column(*column, 1, &leg, zero, 0.0f, along);
    }
    if (VELOCITY_NOISE + ANGLE_NOISE > 0.0f) { /* Φ P Φᵀ: first the rows, then the columns */
        add_noise(errors, dt_s / 2);
        for (int i = 0; i < STATES; i++)
            propagate_column(errors->noise[i], 1, &leg, zero, 0.0f, zero);
        for (int i = 0; i < STATES; i++)
            propagate_column(&errors->noise[0][i], STATES, &leg, zero, 0.0f, zero);
        add_noise(errors, dt_s / 2);
    }
    errors->elapsed_s += dt_s;
    errors->speed_mps = end_speed_mps;
    errors->forward = scale_xy(forward, 1.5f - 0.5f * compute_norm2(forward));
    errors->pole = pole;
}

/* The circle that holds 95% of the error ellipse. */
static float compute_radius95_m(const error_state *errors)
{
    float xx = errors->noise[RX][RX], cross = errors->noise[RX][RY], yy = errors->noise[RY][RY];
    for (size_t i = 0; i < ARRAY_LENGTH(errors->columns); i++) {
        const float *x = errors->columns[i];
        xx = multiply_add(x[RX], x[RX], xx);
        cross = multiply_add(x[RX], x[RY], cross);
        yy = multiply_add(x[RY], x[RY], yy);
    }
    float major = (xx + yy + sqrt_float(compute_norm2(make_xy(xx - yy, 2.0f * cross)))) / 2,
          k = (xx + yy) / major - 1.0f;
    return sqrt_float(major) * (1.959964f + k * (0.23231f + k * (0.26537f + k * (0.14927f - k * 0.1593f))));
}

static void start_outage(error_state *errors, float lat_deg, float heading_deg, float speed_mps)
{
    nw_fill_array(&errors->elapsed_s, sizeof *errors / sizeof(float), 0.0f);
    for (size_t i = 0; i < ARRAY_LENGTH(INITIAL); i++)
        for (int state = 0; state < STATES; state++)
            errors->columns[i][state] = INITIAL[i][state];
    errors->heading_deg = heading_deg;
    errors->speed_mps = speed_mps;
    errors->forward = nw_to_unit_vector(heading_deg);
    errors->pole.x = nw_to_unit_vector(lat_deg).x;
    errors->pole_z = -nw_to_unit_vector(lat_deg).y;
}

static float process_step(error_state *errors, float dt_s, float heading_deg, float speed_mps)
{
    float turn_deg = heading_deg - errors->heading_deg;
    turn_deg += 360.0f * (float)ceil_to_int((-180.0f - turn_deg) / 360.0f);
    float leg_count = (float)ceil_to_int(max_float(dt_s, abs_float(turn_deg)) / 20.0f);
    float delta_mps = (speed_mps - errors->speed_mps) / leg_count;
    for (float remaining_count = leg_count - 1.0f; remaining_count >= 0.0f; remaining_count -= 1.0f)
        propagate_leg(errors, dt_s / leg_count, turn_deg / leg_count,
                      speed_mps - delta_mps * remaining_count);
    errors->heading_deg = heading_deg;
    return compute_radius95_m(errors);
}

/* Modifies `errors` in place. Production code would copy it first. */
static float compute_seconds_to_limit(error_state *errors, float limit_m)
{
    float ahead_s = 0.0f, lower_s = 0.0f, lower_m = 0.0f, upper_s = 0.0f, upper_m = 0.0f;
    for (int bisection_count = 0;;) {
        float radius_m = compute_radius95_m(errors);
        if (radius_m < limit_m)
            lower_s = ahead_s, lower_m = radius_m;
        else
            upper_s = ahead_s, upper_m = radius_m;
        if (upper_m > 0.0f && (upper_s == 0.0f || bisection_count++ == 4))
            return lower_s + (upper_s - lower_s) * (limit_m - lower_m) / (upper_m - lower_m);
        if (upper_m == 0.0f && ahead_s >= NW_HORIZON_S)
            return NW_HORIZON_S;
        float forward_s =
            min_float(ahead_s + min_float(max_float(errors->elapsed_s, 16.0f), 300.0f), NW_HORIZON_S);
        float next_s = upper_m > 0.0f ? (lower_s + upper_s) / 2 : forward_s;
        propagate_leg(errors, next_s - ahead_s, 0.0f, errors->speed_mps);
        ahead_s = next_s;
    }
}

/* ---- The harness. A request is four floats, and the first selects the function. The reply is one. ---- */

static error_state state;

__attribute__((noinline)) static float dispatch_request(const float *request)
{
    switch ((int)request[0]) {
    case 0: start_outage(&state, request[1], request[2], request[3]); return 0.0f;
    case 1: return process_step(&state, request[1], request[2], request[3]);
    default: return compute_seconds_to_limit(&state, request[1]);
    }
}

void firmware_receive(uint8_t byte)
{
    static union {
        float values[4];
        uint8_t bytes[16];
    } message;
    static size_t received_count;
    message.bytes[received_count++] = byte;
    if (received_count < sizeof message)
        return;
    received_count = 0;
    message.values[0] = dispatch_request(message.values);
    for (size_t i = 0; i < sizeof(float); i++)
        board_send(message.bytes[i]);
}
