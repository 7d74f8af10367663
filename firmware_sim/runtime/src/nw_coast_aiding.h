/* Declarations shared by the files that use the compass and the speed log. Private. MIT licence. */
#ifndef NW_COAST_AIDING_H
#define NW_COAST_AIDING_H

#include "nw_integrity.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INSTRUMENT(instruments, kind) (&(instruments)->by_kind[(kind) - 1])
#define BASELINE(instruments, kind) ((instruments)->calibration.baselines[(kind) - 1])

#define HALF_SCALE                                                                                           \
    5.19229686e33f /* 2 to the power 112: the difference of the two formats' exponent biases                 \
                    */

/* Returns the value of `half` divided by HALF_SCALE. */
static inline float scale_half_down(nw_half half)
{
    return from_bits((uint32_t)(int16_t)half << 13 & 0x8FFFE000u);
}

/* nw_coast_instruments.c */
int nw_update_selection(const nw_coast *coast, nw_sensor_selector *selector);
void nw_read_instruments(nw_coast *coast, float step_s);
void nw_reset_instruments(nw_coast *coast);
void nw_discard_blocks(nw_instruments *instruments);
void nw_update_instruments(nw_coast *coast, float dt_s);
float nw_compute_comparison_age_s(const nw_coast *coast, int kind);
const nw_velocity_statistics *nw_select_rule(const nw_coast *coast, nw_plan *plan);
int nw_is_at_rest(const nw_coast *coast, const nw_plan *plan, float speed_mps);

/* nw_coast_replay.c */
nw_half nw_to_half(float value);
void nw_add_aided_checkpoint(nw_coast *coast, size_t dropped_index, size_t index);
void nw_restore_aided_checkpoint(nw_coast *coast, size_t index);

/* nw_detect_instruments.c */
typedef struct {
    nw_xy water_m, current_m;
    float duration_s;
} nw_sample_sum;

float nw_get_interval_s(const nw_instrument_sample *sample); /* since the previous sample */
void nw_add_sample_to_sum(const nw_instrument_sample *sample, nw_sample_sum *sum);
nw_detector nw_test_instruments;
void nw_accept_instruments(nw_coast *coast);

#ifdef __cplusplus
}
#endif

#endif
