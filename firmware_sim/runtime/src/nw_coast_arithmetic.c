/* Small operations that the `coast` kind uses too often to inline. MIT licence. */
#include "nw_coast_internal.h"

COMPACT float nw_min(float a, float b) { return a < b ? a : b; }
COMPACT float nw_max(float a, float b) { return a > b ? a : b; }
COMPACT float nw_clamp_negative(float a) { return a > 0.0f ? a : 0.0f; }
COMPACT void nw_update_max(float *maximum, float value) { *maximum = max_float(value, *maximum); }
COMPACT float nw_compute_norm(nw_xy a) { return sqrt_float(compute_norm2(a)); }
COMPACT float nw_load_norm(const nw_xy *a) { return sqrt_float(compute_norm2(*a)); }
COMPACT float nw_measure_separation(nw_xy a, nw_xy b) { return nw_compute_norm(subtract_xy(a, b)); }
COMPACT int nw_is_nonzero(const nw_xy *a) { return (to_bits(a->x) | to_bits(a->y)) << 1 != 0; }
COMPACT nw_xy nw_multiply(nw_xy a, nw_xy b) { return multiply_xy(a, b); }
COMPACT void nw_integrate(nw_xy *sum, nw_xy value, float decay) { *sum = add_scaled_xy(value, *sum, decay); }

COMPACT void nw_update_mean_xy(nw_xy *mean, nw_xy value, float weight)
{
    *mean = add_scaled_xy(*mean, subtract_xy(value, *mean), weight);
}

COMPACT float nw_compute_age_s(const nw_coast *coast, uint32_t timestamp_ms)
{
    return (float)(coast->now_ms - timestamp_ms) / 1000.0f;
}

#ifdef __GNUC__
typedef uint32_t __attribute__((may_alias)) memory_unit;
#else
typedef unsigned char memory_unit;
#endif

/* `size` must be a positive multiple of 4 bytes. */
COMPACT void nw_zero_memory(void *memory, size_t size)
{
    memory_unit *unit = (memory_unit *)memory;
    do
        *unit++ = 0;
    while (size -= sizeof *unit);
}

/* `size` must be a positive multiple of 4 bytes. The two can overlap if `target` is the lower. */
COMPACT void nw_copy_memory(void *target, const void *source, size_t size)
{
    const memory_unit *next = (const memory_unit *)source;
    memory_unit *unit = (memory_unit *)target;
    do
        *unit++ = *next++;
    while (size -= sizeof *unit);
}
