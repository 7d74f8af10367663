/* The calls of the `coast` kind that every program links. See nw_coast.h. MIT licence. */
#include "nw_integrity.h"

#define MAX_INPUT_RADIUS_M 1e8f
#define MIN_GAP_MS 5000u

COMPACT nw_status nw_coast_start(nw_coast *coast, const nw_model *model, nw_vehicle vehicle)
{
    static const uint8_t assumed_max_speed_mps[] = {15, 0, 8, 10, 25, 20, 100};
    nw_zero_memory(coast, NW_RECEIVER_STATE_BYTES);
    if (model->kind != NW_COAST)
        return NW_WRONG_KIND;
    if ((size_t)vehicle > NW_AIRCRAFT)
        return NW_BAD_INPUT;
    const float *learned_state = model->as.coast.learned_state;
    nw_integrity *integrity = &coast->integrity;
    coast->model = model;
    coast->vehicle = (uint8_t)vehicle;
    coast->thresholds = model->as.coast.thresholds;
    coast->profile = &coast->thresholds->vehicles[vehicle];
    coast->assumed_max_speed_mps = assumed_max_speed_mps[vehicle];
    coast->sample.observed_max_speed_mps = learned_state[LEARNED_MAX_SPEED];
    coast->sample.prior_weight = learned_state[LEARNED_PRIOR_WEIGHT];
    coast->scale.log_scale = learned_state[LEARNED_LOG_SCALE];
    coast->radius95_m = UNKNOWN;
    integrity->hypotheses.track_age_s = integrity->speed_onset_age_s = -INFINITE;
    integrity->track.velocity_age_s = integrity->repetition.resolution_m = INFINITE;
    return NW_OK;
}

COMPACT void nw_coast_accept(nw_coast *coast) { coast->accepts_next_fix = 1; }

OPTIMIZE_SIZE static int is_invalid_fix(const nw_fix *fix)
{
    return !is_valid_position(fix->lat_e7, fix->lon_e7) ||
           exceeds_magnitude(fix->speed_mps, MAX_INPUT_SPEED_MPS) ||
           exceeds_magnitude(fix->course_deg, MAX_ANGLE_DEG) ||
           exceeds_magnitude(fix->radius95_m, MAX_INPUT_RADIUS_M);
}

OPTIMIZE_SIZE static void advance_time(nw_coast *coast, const nw_fix *fix, uint32_t time_ms)
{
    uint32_t last_ms = coast->now_ms;
    coast->now_ms = time_ms;
    coast->after_gap = time_ms - last_ms > MIN_GAP_MS;
    float step_s = nw_compute_age_s(coast, last_ms);
    coast->integrity.fix_age_s += step_s;
    if (time_ms - coast->latest.time_ms >= MAX_AGE_MS)
        coast->has_track = coast->checkpoint_count = 0;
    if (coast->aiding)
        coast->aiding->read_instruments(coast, step_s);
    if (coast->signal_hooks)
        coast->signal_hooks->add_epoch(coast, fix, step_s);
}

/* It is not inlined, so that `tests` is not on the stack while the signals are sampled. */
COMPACT static nw_status process_epoch(nw_coast *coast, const nw_fix *fix, nw_position *position)
{
    static const uint8_t modes[] = {NW_COASTING, NW_TRACKING, NW_DOUBTING, NW_REFUSING}; /* by verdict */
    nw_fix_tests tests;
    nw_zero_memory(&tests, sizeof tests);
    coast->verdict = NW_NO_FIX;
    if (fix)
        nw_process_fix(coast, &tests, fix);
    const nw_coordinates *coordinates;
    coast->radius95_m = nw_bound_position(coast, &tests.step, &coordinates);
    nw_zero_memory(&coast->inputs, sizeof coast->inputs);
    if (!is_finite(coast->radius95_m))
        return NW_OUTSIDE_ENVELOPE;
    position->mode = (nw_coast_mode)modes[coast->verdict];
    position->lat_e7 = coordinates->lat_e7;
    position->lon_e7 = coordinates->lon_e7;
    position->radius95_m = coast->radius95_m;
    return NW_OK;
}

COMPACT nw_status nw_coast_step(nw_coast *coast, uint32_t time_ms, const nw_fix *fix, nw_position *position)
{
    nw_zero_memory(position, sizeof *position);
    position->radius95_m = UNKNOWN;
    if (!coast->model)
        return NW_WRONG_KIND;
    time_ms += coast->clock_offset_ms;
    if ((coast->has_track && time_ms - coast->now_ms >= MAX_AGE_MS) || (fix && is_invalid_fix(fix))) {
        nw_zero_memory(&coast->inputs, sizeof coast->inputs);
        return NW_BAD_INPUT;
    }
    advance_time(coast, fix, time_ms);
    return process_epoch(coast, fix, position);
}

COMPACT void nw_coast_get_trust(const nw_coast *coast, nw_trust *trust)
{
    /* For each test, the index of its NW_REASON_ bit. */
    static const uint8_t reasons[NW_TEST_COUNT] = {0, 0, 1, 4, 0, 2,  2,  0,  3,  3, 3,
                                                   5, 8, 9, 6, 7, 10, 10, 10, 10, 9, 9};
    const nw_hypotheses *hypotheses = &coast->integrity.hypotheses;
    trust->verdict = (nw_verdict)coast->verdict;
    trust->cleared_by = (nw_cleared_by)hypotheses->cleared_by;
    trust->revision = hypotheses->revision;
    trust->reasons = 0;
    for (size_t i = 0; i < NW_TEST_COUNT && hypotheses->live >> i; i++)
        trust->reasons |= (hypotheses->live >> i & 1) << reasons[i];
}

COMPACT nw_status nw_coast_seconds_to_limit(nw_coast *coast, float limit_m, float *seconds)
{
    nw_outage *outage = &coast->outage;
    *seconds = UNKNOWN;
    if (!coast->model)
        return NW_WRONG_KIND;
    if (!(limit_m > 0.0f && limit_m < 1e18f))
        return NW_BAD_INPUT;
    if (!is_finite(coast->radius95_m))
        return NW_OUTSIDE_ENVELOPE;
    int was_started = outage->is_started;
    nw_advance_outage(coast);
    outage->is_started = was_started;
    float radius95_m = coast->verdict == NW_REJECTED ? outage->radius95_m + coast->integrity.other_track_m
                                                     : coast->radius95_m;
    float fix_radius_m = coast->latest.radius95_m;
    *seconds = 0.0f;
    if (nw_max(radius95_m, outage->radius95_m) < limit_m) {
        const nw_plan *plan = &outage->plan;
        float increase_m = sqrt_float(limit_m * limit_m - fix_radius_m * fix_radius_m) - outage->bound_m;
        *seconds = nw_solve_growth_time_s(outage->valid_sensors == plan->rule.kind ? plan->rule_slopes_mps
                                                                                   : plan->unaided_slopes_mps,
                                          outage->age_s, increase_m, outage->inflation_mps);
        /* A radius that also covers other tracks uses its smaller margin at the same rate. */
        if (*seconds < NW_HORIZON_S)
            *seconds *= nw_min((limit_m - radius95_m) / (limit_m - outage->radius95_m), 1.0f);
    }
    return NW_OK;
}
