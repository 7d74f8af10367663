/* Displacements on the WGS 84 ellipsoid. See models/earth.py. MIT licence.
 *
 * The formulas are rearranged to use differences of angles, which single precision resolves to a millimetre.
 */
#include "nw_coast_internal.h"

#define EQUATOR_RADIUS_M 6378137.0f
#define ECCENTRICITY_SQUARED 6.69437999e-3f
#define MAX_DISPLACEMENT_M 9e10f /* an arc of under MAX_ANGLE_DEG */
#define SMALL_ANGLE_DEG 0.0125f  /* its cosine rounds to 1 */
#define TINY 1e-18f              /* its square is a normal float */

/* Halves the angle four times, so that a short series gives its arctangent. */
COMPACT float nw_compute_phase_deg(nw_xy vector)
{
    if (abs_float(vector.y) < RAD_PER_DEG * SMALL_ANGLE_DEG * vector.x)
        return vector.y / vector.x / RAD_PER_DEG;
    vector.y += TINY;
    for (int i = 0; i < 4; i++)
        vector.x += nw_compute_norm(vector);
    float tangent = vector.y / vector.x, square = tangent * tangent;
    return 16 / RAD_PER_DEG * tangent * (1.0f + square * (-1.0f / 3 + square * (0.2f - square / 7)));
}

/* Most angles here are those between consecutive fixes, whose sines need no series. */
COMPACT static nw_xy to_unit_vector(float angle_deg)
{
    return abs_float(angle_deg) < SMALL_ANGLE_DEG ? make_xy(1.0f, RAD_PER_DEG * angle_deg)
                                                  : nw_to_unit_vector(angle_deg);
}

/* Returns the unit vector at half of `angle_e7`. */
COMPACT static nw_xy to_half_angle_vector(int32_t angle_e7)
{
    return to_unit_vector(0.5e-7f * (float)angle_e7);
}

COMPACT static nw_xy to_angle_vector(int32_t angle_e7) { return to_unit_vector(1e-7f * (float)angle_e7); }

/* Returns the meridian and prime vertical radii of curvature. */
COMPACT static nw_xy compute_curvature_radii_m(float sin_lat)
{
    float w_squared = 1.0f - ECCENTRICITY_SQUARED * sin_lat * sin_lat;
    float prime_vertical_m = EQUATOR_RADIUS_M / sqrt_float(w_squared);
    return make_xy(prime_vertical_m * (1.0f - ECCENTRICITY_SQUARED) / w_squared, prime_vertical_m);
}

/* Returns a + b, wrapped to ±MAX_LONGITUDE_E7. */
COMPACT static int32_t add_longitudes_e7(int32_t a, int32_t b)
{
    int32_t half_sum = a / 2 + b / 2; /* halved to avoid overflow */
    uint32_t sum = (uint32_t)a + (uint32_t)b, range = 2u * MAX_LONGITUDE_E7;
    return (int32_t)(half_sum >= POLE_E7 ? sum - range : half_sum <= -POLE_E7 ? sum + range : sum);
}

COMPACT nw_xy nw_compute_offset_m(const nw_coordinates *from, const nw_coordinates *to)
{
    nw_xy lat = to_angle_vector(from->lat_e7), lat_change = to_angle_vector(to->lat_e7 - from->lat_e7);
    nw_xy half_lon = to_half_angle_vector(add_longitudes_e7(to->lon_e7, -from->lon_e7));
    float chord = 2.0f * half_lon.y * to_angle_vector(to->lat_e7).x, inward = chord * half_lon.y;
    float up = lat_change.x - lat.x * inward;
    nw_xy direction = make_xy(lat_change.y + lat.y * inward, chord * half_lon.x);
    if (up < 0.0f) /* the exact antipode has no direction */
        direction.x += TINY;
    float horizontal = nw_compute_norm(direction) + TINY;
    float arc_per_chord = RAD_PER_DEG * nw_compute_phase_deg(make_xy(up, horizontal)) / horizontal;
    nw_xy radii_m = compute_curvature_radii_m(lat.y);
    return make_xy(direction.x * arc_per_chord * radii_m.x, direction.y * arc_per_chord * radii_m.y);
}

COMPACT float nw_compute_distance_m(const nw_coordinates *from, const nw_coordinates *to)
{
    return nw_compute_norm(nw_compute_offset_m(from, to));
}

COMPACT nw_xy nw_transport_north(nw_xy north, const nw_coordinates *from, const nw_coordinates *to)
{
    nw_xy half_lon = to_half_angle_vector(add_longitudes_e7(to->lon_e7, -from->lon_e7));
    float cosine = half_lon.x * to_half_angle_vector(to->lat_e7 - from->lat_e7).x + 1e-9f;
    nw_xy half_turn = make_xy(cosine, -half_lon.y * to_half_angle_vector(to->lat_e7 + from->lat_e7).y);
    north = nw_multiply(nw_multiply(north, half_turn), half_turn);
    return scale_xy(north, 1.0f / nw_compute_norm(north));
}

/* Returns the whole units of 1e-7 degrees in the phase of `vector` plus `*remainder_e7`, and keeps the rest.
 */
COMPACT static int32_t round_phase_e7(nw_xy vector, float *remainder_e7)
{
    float angle_e7 = 1e7f * nw_compute_phase_deg(vector) + *remainder_e7;
    int32_t whole_e7 = (int32_t)angle_e7;
    *remainder_e7 = angle_e7 - (float)whole_e7;
    return whole_e7;
}

COMPACT void nw_move_position(nw_moving_position *moving, nw_xy displacement_m)
{
    nw_coordinates *position = &moving->position;
    if (!(nw_compute_norm(displacement_m) < MAX_DISPLACEMENT_M))
        return;
    nw_xy lat = to_angle_vector(position->lat_e7), radii_m = compute_curvature_radii_m(lat.y);
    nw_xy direction = make_xy(displacement_m.x / radii_m.x, displacement_m.y / radii_m.y);
    float arc = nw_compute_norm(direction) + TINY;
    nw_xy end = to_unit_vector(arc / RAD_PER_DEG);
    direction = scale_xy(direction, end.y / arc);
    nw_xy equatorial = make_xy(end.x * lat.x - direction.x * lat.y, direction.y);
    float norm = nw_compute_norm(equatorial);
    float excess =
        equatorial.x > 0.0f ? direction.y * direction.y / (norm + equatorial.x) : norm - equatorial.x;
    nw_xy lat_change = make_xy(end.x + excess * lat.x, direction.x - excess * lat.y);
    position->lat_e7 += round_phase_e7(lat_change, &moving->remainder_e7.x);
    position->lon_e7 =
        add_longitudes_e7(position->lon_e7, round_phase_e7(equatorial, &moving->remainder_e7.y));
}
