/* Rolls the instruments' calibration back to a checkpoint, and repeats the dead reckoning from there. See
 * roll_back_to in monitor/engine/estimation/dead_reckoning.py. MIT licence.
 *
 * The host replays each second's readings. A board has only the 5 s means of its instrument test. */
#include "nw_coast_aiding.h"

#ifndef NW_RECEIVER_ONLY

#define MAX_REPLAY_STEP_COUNT 6u /* each takes about 1,400 instructions */
#define MAX_UNSAMPLED_S 5
#define MAX_HALF 65504.0f

COMPACT nw_half nw_to_half(float value)
{
    uint32_t magnitude = (to_bits(nw_min(abs_float(value), MAX_HALF) / HALF_SCALE) + 0x1000) >> 13;
    return (nw_half)((to_bits(value) >> 16 & 0x8000) | magnitude);
}

OPTIMIZE_SIZE static float from_half(nw_half half) { return scale_half_down(half) * HALF_SCALE; }

COMPACT void nw_add_aided_checkpoint(nw_coast *coast, size_t dropped_index, size_t index)
{
    nw_aided_state *aided = &coast->aided;
    nw_aided_checkpoint *checkpoint = &aided->checkpoints[index],
                        *dropped = &aided->checkpoints[dropped_index];
    if (index > dropped_index)
        nw_copy_memory(dropped, dropped + 1, (index - dropped_index) * sizeof *checkpoint);
    const float *values = (const float *)(const void *)&aided->instruments.calibration;
    for (size_t i = 0; i < ARRAY_LENGTH(checkpoint->calibration); i++)
        checkpoint->calibration[i] = nw_to_half(values[i]);
    checkpoint->log_scale = aided->scale.log_scale;
    for (int kind = SPEED; kind <= HEADING_AND_SPEED; kind++)
        checkpoint->comparison_ages_s[kind - 1] = nw_to_half(nw_compute_comparison_age_s(coast, kind));
}

/* Returns the time from the start of the oldest of `*count` samples to now. They reach back to the last
 * trusted fix, or are all that are stored. */
OPTIMIZE_SIZE static float count_samples(const nw_coast *coast, float outage_s, uint32_t *count)
{
    const nw_instrument_detector *detector = &coast->aided.detector;
    float age_s = nw_compute_age_s(coast, detector->sample_ms);
    for (*count = 0; *count < detector->stored_count && age_s < outage_s; ++*count)
        age_s += nw_get_interval_s(&detector->samples[*count]);
    return age_s;
}

/* Sets the readings to the mean of the samples from `newest_index` to before `end_index`. Advances `*age_s`
 * from the start of their intervals to the end, and returns the age of their middle. */
OPTIMIZE_SIZE static float set_mean_readings(nw_coast *coast, uint32_t newest_index, uint32_t end_index,
                                             float *age_s)
{
    nw_aided_state *aided = &coast->aided;
    nw_sample_sum sum;
    nw_zero_memory(&sum, sizeof sum);
    for (uint32_t index = newest_index; index < end_index; index++) {
        const nw_instrument_sample *sample = &aided->detector.samples[index];
        nw_add_sample_to_sum(sample, &sum);
        *age_s -= nw_get_interval_s(sample);
        coast->after_gap |= sample->gap_s > MAX_UNSAMPLED_S;
    }
    float distance_m = nw_compute_norm(sum.water_m);
    aided->sensors = distance_m > 0.0f ? HEADING_AND_SPEED : 0;
    aided->heading = scale_xy(sum.water_m, 1.0f / distance_m);
    aided->speed_mps = distance_m / sum.duration_s;
    return nw_clamp_negative(*age_s) + sum.duration_s / 2;
}

OPTIMIZE_SIZE static void replay_samples(nw_coast *coast)
{
    nw_aided_state *aided = &coast->aided;
    nw_instrument *instruments = aided->instruments.by_kind;
    const uint32_t now_ms = coast->now_ms,
                   changed_ms[] = {instruments[0].changed_ms, instruments[1].changed_ms};
    const int sensors = aided->sensors;
    const nw_xy heading = aided->heading;
    const float speed_mps = aided->speed_mps, outage_s = nw_compute_age_s(coast, coast->latest.time_ms);
    uint32_t count;
    float age_s = count_samples(coast, outage_s, &count);
    coast->after_gap = age_s < outage_s; /* the oldest sample is newer than the checkpoint */
    for (uint32_t stride = count / MAX_REPLAY_STEP_COUNT + 1; count;) {
        uint32_t end_index = count;
        count -= count < stride ? count : stride;
        float middle_age_s = set_mean_readings(coast, count, end_index, &age_s);
        if (middle_age_s >= outage_s)
            continue;
        coast->now_ms = now_ms - (uint32_t)(1000.0f * middle_age_s);
        for (size_t i = 0; i < ARRAY_LENGTH(changed_ms);
             i++) /* a reading that changed later was not frozen */
            instruments[i].changed_ms =
                changed_ms[i] - coast->now_ms < MAX_AGE_MS ? coast->now_ms : changed_ms[i];
        nw_advance_outage(coast);
        coast->after_gap = 0;
    }
    coast->now_ms = now_ms;
    coast->after_gap |= nw_min(age_s, outage_s) > aided->detector.duration_s + MAX_UNSAMPLED_S;
    aided->sensors = sensors;
    aided->heading = heading;
    aided->speed_mps = speed_mps;
    instruments[0].changed_ms = changed_ms[0];
    instruments[1].changed_ms = changed_ms[1];
}

COMPACT void nw_restore_aided_checkpoint(nw_coast *coast, size_t index)
{
    nw_aided_state *aided = &coast->aided;
    const nw_aided_checkpoint *checkpoint = &aided->checkpoints[index];
    float *values = (float *)(void *)&aided->instruments.calibration;
    for (size_t i = 0; i < ARRAY_LENGTH(checkpoint->calibration); i++)
        values[i] = from_half(checkpoint->calibration[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(checkpoint->comparison_ages_s); i++)
        aided->instruments.compared_ms[i] =
            coast->latest.time_ms - (uint32_t)(1000.0f * from_half(checkpoint->comparison_ages_s[i]));
    nw_discard_blocks(&aided->instruments);
    nw_zero_memory(&aided->scale, sizeof aided->scale);
    aided->scale.log_scale = checkpoint->log_scale;
    replay_samples(coast);
}

#endif
