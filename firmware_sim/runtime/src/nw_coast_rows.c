/* The coast kind's driver, for the self-test. See kinds/coast.py. MIT licence. */
#include "nw_coast_internal.h"

COMPACT nw_status nw_coast_start_from_row(void *state, const nw_model *model, const float *row, size_t width)
{
    if (width != 1 || !(row[0] >= 0.0f && row[0] <= (float)NW_AIRCRAFT))
        return NW_BAD_INPUT;
    return nw_coast_start((nw_coast *)state, model, (nw_vehicle)(int)row[0]);
}

COMPACT nw_status nw_coast_step_from_row(nw_coast *coast, const float *row, float *outputs,
                                         nw_position *position)
{
    uint32_t integers[FIX_SPEED];
    for (size_t i = 0; i < ARRAY_LENGTH(integers); i++)
        integers[i] = abs_float(row[i]) < 2e9f ? (uint32_t)(int32_t)row[i] : 0u;
    nw_fix fix = {(int32_t)(integers[LAT_HUNDREDTHS] * 100000u + integers[LAT_REMAINDER_E7]),
                  (int32_t)(integers[LON_HUNDREDTHS] * 100000u + integers[LON_REMAINDER_E7]), row[FIX_SPEED],
                  row[FIX_COURSE], row[FIX_RADIUS]};
    nw_status status = nw_coast_step(coast, coast->now_ms - coast->clock_offset_ms + integers[STEP_MS],
                                     is_known(row[LAT_HUNDREDTHS]) ? &fix : NULL, position);
    if (status == NW_OK) {
        nw_coordinates coordinates = {position->lat_e7, position->lon_e7};
        nw_xy displacement_m = nw_compute_offset_m(&coast->sample.position, &coordinates);
        outputs[OUTPUT_RADIUS] = position->radius95_m;
        outputs[OUTPUT_NORTH] = displacement_m.x;
        outputs[OUTPUT_EAST] = displacement_m.y;
        outputs[OUTPUT_MODE] = (float)position->mode;
    }
    return status;
}

COMPACT static nw_status process_row(void *state, const float *row, size_t width, float *outputs)
{
    nw_position position;
    return width == RECEIVER_WIDTH ? nw_coast_step_from_row((nw_coast *)state, row, outputs, &position)
                                   : NW_BAD_INPUT;
}

COMPACT nw_status nw_coast_compute_countdown(const void *state, float limit_m, float *seconds)
{
    /* The caller's struct is not const, so casting const away is safe. */
    return nw_coast_seconds_to_limit((nw_coast *)(uintptr_t)state, limit_m, seconds);
}

COMPACT nw_status nw_coast_self_test(const nw_model *model, nw_coast *scratch)
{
    float row[RECEIVER_WIDTH];
    return model->kind == NW_COAST ? nw_run_tests(model, scratch, row, RECEIVER_WIDTH) : NW_WRONG_KIND;
}

COMPACT nw_status nw_coast_run_self_test(const nw_model *model)
{
    nw_coast state;
    return nw_coast_self_test(model, &state);
}

/* The file's test vectors have no optional inputs, so opening it need not link their code. */
COMPACT nw_status nw_open_coast(nw_model *model, const void *file, size_t size)
{
    static const nw_driver driver = {"coast",
                                     NW_COAST,
                                     RECEIVER_OUTPUT_COUNT,
                                     nw_read_coast,
                                     nw_coast_start_from_row,
                                     process_row,
                                     nw_coast_compute_countdown,
                                     nw_coast_run_self_test};
    return nw_open_kind(model, &driver, file, size);
}
