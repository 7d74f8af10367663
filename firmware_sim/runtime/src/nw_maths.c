/* Elementary functions in single precision, good to about two units in the last place. MIT licence. */
#include "nw_core.h"

#define MAX_EXP_ARGUMENT 87.0f
#define MIN_NORMAL_BITS 0x00800000u
#define INFINITY_BITS 0x7F800000u

OPTIMIZE_SIZE float nw_exp(float x)
{
    if (abs_float(x) < MAX_EXP_ARGUMENT)
        return exp2_unchecked(x * LOG2_E);
    return x < 0.0f ? 0.0f : UNKNOWN;
}

OPTIMIZE_SIZE float nw_log(float x)
{
    if (to_bits(x) - MIN_NORMAL_BITS >= INFINITY_BITS - MIN_NORMAL_BITS)
        return UNKNOWN;
    uint32_t shifted = to_bits(x) + (0x3F800000u - 0x3F3504F3u); /* puts the mantissa within √½ to √2 */
    float mantissa = from_bits((shifted & 0x007FFFFFu) + 0x3F3504F3u);
    float s = (mantissa - 1.0f) / (mantissa + 1.0f), q = s * s;
    float series = 2.0f + q * (0.66666776f + q * (0.39977542f + q * 0.29871728f));
    return (float)((int32_t)(shifted >> 23) - 127) * 0.693147181f + s * series;
}

OPTIMIZE_SIZE nw_xy nw_to_unit_vector(float angle_deg)
{
    if (!(abs_float(angle_deg) <= MAX_ANGLE_DEG))
        return make_xy(UNKNOWN, UNKNOWN);
    int32_t quadrant_count = ((int32_t)(angle_deg / 45.0f) + (angle_deg >= 0.0f)) >> 1;
    float x = (angle_deg - 90.0f * (float)quadrant_count) * RAD_PER_DEG, q = x * x;
    float sine = x + x * q * (-0.166666546f + q * (8.33216087e-3f - q * 1.95152959e-4f));
    nw_xy unit = make_xy(sqrt_float(1.0f - sine * sine), sine);
    for (uint32_t rotation_count = (uint32_t)quadrant_count % 4; rotation_count; rotation_count--)
        unit = multiply_by_i(unit);
    return unit;
}

OPTIMIZE_SIZE int nw_is_finite_array(const float *x, size_t count)
{
    while (count && is_finite(x[count - 1]))
        count--;
    return count == 0;
}

OPTIMIZE_SIZE void nw_fill_array(float *x, size_t count, float value)
{
    while (count--)
        *x++ = value;
}

nw_status nw_store_output(float value, float *output)
{
    *output = is_finite(value) ? value : UNKNOWN;
    return is_finite(value) ? NW_OK : NW_OUTSIDE_ENVELOPE;
}
