/* The `gdop` kind: the DOPs that a receiver will have under a sky. Include navwatch.h. MIT licence. */
#ifndef NW_GDOP_H
#define NW_GDOP_H

#include "nw_types.h"

#define NW_MAX_SATELLITES 64 /* in one sky */

/* One satellite that the receiver lists with a direction. */
typedef struct {
    /* 1000 × its system + its number: GPS 1, GLONASS 2, Galileo 3, BeiDou 4, QZSS 5, NavIC 6, SBAS 7. */
    uint16_t id;
    uint8_t used; /* 1 if it is used in a fix that you trust, else 0 */
    float azimuth_deg, elevation_deg;
    float snr_dbhz; /* of its strongest signal, or 0 if it is not tracked */
} nw_satellite;

typedef struct {
    float gdop, low, high; /* `low` to `high` is the 90% interval of the GDOP */
    float pdop, hdop, vdop, tdop;
} nw_forecast;

/* ---- Private. ---- */

typedef struct {
    const float *mean, *sigma, *input_weights, *hidden_gains, *weights;
    size_t input_count, neuron_count;
} nw_usage_network;

typedef struct {
    nw_usage_network usage_networks[2]; /* without C/N0, and with it */
    const float *correction, *interval, *p_above_mask;
} nw_gdop_fields;

typedef struct {
    uint16_t id;          /* 0 while the entry is free */
    uint8_t tracked_bits; /* bit n: tracked n seconds ago */
    uint8_t is_used : 1, is_low : 1, is_listed : 1;
    float unlisted_s, mean_dbhz, peak_dbhz;
    float listed_deg, step_deg, since_step_s, step_interval_s; /* elevation trend, while is_low */
    float p_eligible, fix_dbhz, used_fraction_short, eligible_fraction_short;
    float used_fraction_long, eligible_fraction_long, tracked_fraction_long;
} nw_satellite_history;

typedef struct {
    const nw_model *model;
    int has_history, has_had_fix;
    float since_sky_s, since_fix_s, lowest_used_deg, highest_excluded_deg;
    float fix_duration_s, mean_log_gdop, log_gdop_deviation;
    nw_satellite_history satellites[NW_MAX_SATELLITES];
} nw_sky;

/* ---- Calls. ---- */

nw_status nw_open_gdop(nw_model *model, const void *file, size_t size);

/* Like nw_self_test, but uses `scratch`, which saves 4 KB of stack. Call nw_sky_start on it afterwards. */
nw_status nw_sky_self_test(const nw_model *model, nw_sky *scratch);

/* Call once. `model` must outlive `sky`. */
nw_status nw_sky_start(nw_sky *sky, const nw_model *model);

/* Call once a second, with or without a fix. `dt_s` is the time since the last call. If no satellite is
 * `used`, there is no fix, and `forecast` is for the fix that the receiver would have. With a fix it holds
 * the exact DOPs of the used satellites.
 * Returns NW_OUTSIDE_ENVELOPE before the first fix, or if `satellites` give no GDOP of 20 or less.
 * NW_BAD_INPUT, as for a duplicate id, leaves `sky` unchanged. */
nw_status nw_sky_step(nw_sky *sky, float dt_s, const nw_satellite *satellites, size_t count,
                      nw_forecast *forecast);

#endif
