/* Learns from trusted fixes, dead-reckons without them, and rolls back to a fault's onset. See
 * monitor/engine/estimation: coasting.py and dead_reckoning.py. MIT licence. */
#include "nw_coast_internal.h"

#define MIN_CONFIRMED_SAMPLE_COUNT 3
#define TRIAL_INTERVAL_S 33.0f
#define CONFIRMATION_DURATION_S 60.0f
#define MAX_CONFIRMED_PRIOR_WEIGHT 0.740818f
#define MAX_RADIUS_M 20037508.0f

/* The host keeps 12 checkpoints at this interval. A board keeps the newest two, or three with instruments,
 * and two older ones at the longer interval. It can therefore roll back further than the host, which gives a
 * wider bound. */
#define CHECKPOINT_INTERVAL_MS 30000u
#define OLD_CHECKPOINT_INTERVAL_MS 180000u
#define OLD_CHECKPOINT_COUNT 2
#define MAX_CHECKPOINT_INTERVAL_MS (MAX_AGE_MS / 8) /* so that the age of the oldest cannot wrap */

COMPACT float nw_get_max_speed_mps(const nw_coast *coast)
{
    const nw_path_state *sample = &coast->sample;
    return sample->moving_s >= CONFIRMATION_DURATION_S || sample->prior_weight <= MAX_CONFIRMED_PRIOR_WEIGHT
               ? sample->observed_max_speed_mps
               : 0.0f;
}

/* Called at each sample. With a fix, outage.plan is unused, so it serves as scratch space. */
OPTIMIZE_SIZE static void run_trials(nw_coast *coast, float dt_s)
{
    nw_plan *plan = &coast->outage.plan;
    nw_update_trials(coast, &coast->scale, dt_s);
    if (coast->aiding)
        coast->aiding->update_calibration(coast, dt_s);
    int is_tentative = coast->latest.sample_index < MIN_CONFIRMED_SAMPLE_COUNT,
        is_aided_due = coast->is_aided_trial_due;
    int is_unaided_due = is_tentative || nw_compute_age_s(coast, coast->trial_ms) >= TRIAL_INTERVAL_S;
    coast->is_aided_trial_due = (uint8_t)is_unaided_due; /* the aided trial starts one sample later */
    if (is_unaided_due)
        coast->trial_ms = coast->now_ms;
    if (is_tentative || !(coast->latest.speed_mps > MIN_MOVING_SPEED_MPS))
        return;
    if (is_unaided_due) {
        nw_make_unaided_plan(coast, plan);
        nw_start_trial(coast, &coast->scale, plan);
    } else if (is_aided_due && coast->aiding) {
        coast->aiding->start_trial(coast);
    }
}

OPTIMIZE_SIZE static void update_checkpoints(nw_coast *coast)
{
    nw_checkpoint *checkpoints = coast->checkpoints;
    size_t count = coast->checkpoint_count, dropped_index = count;
    if (count) {
        uint32_t interval_ms = coast->now_ms - checkpoints[count - 1].state.time_ms;
        if (interval_ms < CHECKPOINT_INTERVAL_MS)
            return;
        if (interval_ms > MAX_CHECKPOINT_INTERVAL_MS)
            dropped_index = count = 0;
    }
    if (count == (size_t)NW_RECEIVER_CHECKPOINT_COUNT + coast->has_aided_state) {
        const nw_checkpoint *candidate = &checkpoints[OLD_CHECKPOINT_COUNT];
        int is_due = candidate->state.time_ms - candidate[-1].state.time_ms >= OLD_CHECKPOINT_INTERVAL_MS;
        dropped_index = is_due ? 0 : OLD_CHECKPOINT_COUNT;
        count--;
        nw_copy_memory(&checkpoints[dropped_index], &checkpoints[dropped_index + 1],
                       (count - dropped_index) * sizeof *checkpoints);
    }
    nw_copy_memory(&checkpoints[count].state, &coast->latest, sizeof coast->latest);
    checkpoints[count].log_scale = coast->scale.log_scale;
    coast->checkpoint_count = (uint8_t)(count + 1);
    if (coast->aiding)
        coast->aiding->add_checkpoint(coast, dropped_index, count);
}

COMPACT void nw_learn_fix(nw_coast *coast, const nw_coordinates *position, float radius95_m, float speed_mps,
                          nw_xy course)
{
    nw_path_state *state = &coast->latest, *sample = &coast->sample;
    float dt_s = nw_compute_age_s(coast, sample->time_ms);
    nw_sample_interval interval = {{0.0f, 0.0f}, 0.0f};
    nw_copy_memory(state, sample, sizeof *state);
    state->position = *position;
    state->radius95_m = radius95_m;
    state->time_ms = coast->now_ms;
    if (!coast->has_track || coast->is_reset_pending) {
        nw_zero_memory(coast->scale.trials, sizeof coast->scale.trials);
        nw_init_path_state(state, speed_mps, course);
        dt_s = SAMPLE_INTERVAL_S;
    } else if (dt_s > 0.0f) {
        state->north = nw_transport_north(sample->north, &sample->position, &state->position);
        interval.displacement_m =
            nw_multiply(nw_compute_offset_m(&sample->position, &state->position), sample->north);
        interval.dt_s = dt_s;
        if (dt_s < SAMPLE_INTERVAL_S / 2) { /* too short for a velocity */
            interval.dt_s += coast->sample_interval.dt_s;
            interval.displacement_m = add_xy(interval.displacement_m, coast->sample_interval.displacement_m);
        }
        nw_advance_path_state(sample, state, &interval, speed_mps, nw_multiply(course, state->north));
    }
    coast->has_track = 1;
    coast->outage.is_started = coast->is_reset_pending = 0;
    if (dt_s >= SAMPLE_INTERVAL_S) {
        nw_copy_memory(sample, state, sizeof *state);
        coast->sample_interval = interval;
        run_trials(coast, dt_s);
    }
    update_checkpoints(coast);
}

OPTIMIZE_SIZE static void start_outage(nw_coast *coast)
{
    nw_outage *outage = &coast->outage;
    nw_zero_memory(outage, sizeof *outage);
    nw_make_unaided_plan(coast, &outage->plan);
    if (coast->aiding)
        coast->aiding->start_outage(coast);
    outage->estimate.position = coast->latest.position;
    outage->north = coast->latest.north;
    outage->velocity_mps = coast->latest.velocity_mps;
}

COMPACT void nw_advance_outage(nw_coast *coast)
{
    nw_outage *outage = &coast->outage;
    float age_s = nw_compute_age_s(coast, coast->latest.time_ms);
    if (!outage->is_started)
        start_outage(coast);
    else if (age_s == outage->age_s)
        return;
    outage->is_started = 1;
    float base_bound_m = nw_compute_bound_m(outage->plan.rule_slopes_mps, age_s);
    nw_xy last_mps = outage->velocity_mps;
    if (coast->aiding)
        coast->aiding->advance_outage(coast, age_s, base_bound_m);
    nw_coordinates last_position = outage->estimate.position;
    nw_xy displacement_m = scale_xy(add_xy(last_mps, outage->velocity_mps), (age_s - outage->age_s) / 2);
    nw_move_position(&outage->estimate, nw_multiply(displacement_m, conjugate_xy(outage->north)));
    outage->north = nw_transport_north(outage->north, &last_position, &outage->estimate.position);
    outage->age_s = age_s;
    outage->bound_m = base_bound_m + outage->inflation_m;
    outage->radius95_m =
        nw_min(nw_compute_norm(make_xy(coast->latest.radius95_m, outage->bound_m)), MAX_RADIUS_M);
}

/* Restores the newest checkpoint that is at least `onset_age_s` old, or else the oldest. */
COMPACT void nw_roll_back(nw_coast *coast, float onset_age_s)
{
    size_t index = coast->checkpoint_count;
    if (!index || nw_compute_age_s(coast, coast->latest.time_ms) >= onset_age_s)
        return;
    const nw_checkpoint *checkpoint;
    do
        checkpoint = &coast->checkpoints[--index];
    while (index && nw_compute_age_s(coast, checkpoint->state.time_ms) < onset_age_s);
    coast->checkpoint_count = (uint8_t)(index + 1);
    /* Its fix becomes a sample. The trials in progress are dropped, since false fixes have advanced them. */
    nw_copy_memory(&coast->latest, &checkpoint->state, sizeof coast->latest);
    nw_copy_memory(&coast->sample, &checkpoint->state, sizeof coast->sample);
    nw_zero_memory(&coast->sample_interval, sizeof coast->sample_interval);
    nw_zero_memory(&coast->scale, sizeof coast->scale);
    coast->scale.log_scale = checkpoint->log_scale;
    coast->outage.is_started = 0;
    if (coast->aiding)
        coast->aiding->restore_checkpoint(coast, index);
}
