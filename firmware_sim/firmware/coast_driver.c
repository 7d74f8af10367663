/* Passes a row to every public call of the `coast` kind. firmware_sim/kinds/coast.py documents the rows. */
#include "coast_driver.h"

enum {
    COMPASS = RECEIVER_WIDTH,
    SPEED_LOG,
    INSTRUMENT_WIDTH,
    ALTITUDE = INSTRUMENT_WIDTH,
    USED_COUNT,
    FLAGS,
    CLOCK_STEP,
    LATE,
    ACTION,
    STATUS_WIDTH,
    RF_LEVELS = STATUS_WIDTH,
    SIGNALS = RF_LEVELS + 2 * NW_RF_PATH_COUNT
};
enum { NO_ACTION, ACCEPT, RESET };
enum { OUTPUT_VERDICT = RECEIVER_OUTPUT_COUNT, OUTPUT_REASONS, OUTPUT_LAT_E7, OUTPUT_LON_E7, OUTPUT_COUNT };

/* For `verify`, which reads them from the image: sizeof(nw_coast) with NW_RECEIVER_ONLY, and without. */
const uint32_t coast_state_sizes[] = {NW_RECEIVER_STATE_BYTES, sizeof(nw_coast)};

static uint32_t to_uint(float value) { return value >= 0.0f && value < 2e9f ? (uint32_t)value : 0; }

static void set_signals(coast_run *run, const float *row, size_t width)
{
    size_t count = (width - SIGNALS) / 2;
    for (unsigned path = 0; path < NW_RF_PATH_COUNT; path++)
        nw_coast_set_rf_levels(&run->coast, path, row[RF_LEVELS + 2 * path], row[RF_LEVELS + 2 * path + 1]);
    for (size_t i = 0; i < count && i < NW_MAX_SIGNALS; i++) {
        uint32_t code = to_uint(row[SIGNALS + 2 * i]);
        nw_signal *signal = &run->signals[i];
        signal->id = (uint16_t)(code >> 11);
        signal->band = code >> 8 & 7;
        signal->elevation_deg = (int8_t)((int)(code & 255) - 128);
        signal->cn0_dbhz_e2 = (uint16_t)to_uint(100.0f * row[SIGNALS + 2 * i + 1] + 0.5f);
    }
    nw_coast_set_signals(&run->coast, run->signals, count);
}

/* Does what firmware does before and after a reset. */
static void simulate_reset(coast_run *run)
{
    nw_coast *coast = &run->coast;
    size_t size;
    const void *saved = nw_coast_save(coast, &size);
    nw_copy_memory(&run->storage, saved, size);
    nw_coast_start(coast, coast->model, (nw_vehicle)coast->vehicle);
    nw_coast_restore(coast, &run->storage, sizeof run->storage, 0, 0.0f);
}

static void set_optional_inputs(coast_run *run, const float *row, size_t width)
{
    nw_coast *coast = &run->coast;
    if (width >= STATUS_WIDTH) {
        if (to_uint(row[ACTION]) == ACCEPT)
            nw_coast_accept(coast);
        if (to_uint(row[ACTION]) == RESET)
            simulate_reset(run);
        nw_coast_set_altitude(coast, row[ALTITUDE]);
        nw_coast_set_status(coast, to_uint(row[USED_COUNT]), to_uint(row[FLAGS]));
        nw_coast_set_timing(coast, row[CLOCK_STEP], row[LATE]);
    }
    if (width >= INSTRUMENT_WIDTH && (is_known(row[COMPASS]) || is_known(row[SPEED_LOG])))
        nw_coast_instruments(coast, row[COMPASS], row[SPEED_LOG]);
    if (width >= SIGNALS)
        set_signals(run, row, width);
}

static nw_status process_row(void *state, const float *row, size_t width, float *outputs)
{
    coast_run *run = (coast_run *)state;
    if (width < RECEIVER_WIDTH)
        return NW_BAD_INPUT;
    set_optional_inputs(run, row, width);
    nw_position position;
    nw_trust trust;
    nw_status status = nw_coast_step_from_row(&run->coast, row, outputs, &position);
    if (status == NW_BAD_INPUT)
        return status;
    nw_coast_get_trust(&run->coast, &trust);
    outputs[OUTPUT_REASONS] = (float)trust.reasons;
    outputs[OUTPUT_VERDICT] = (float)trust.verdict;
    if (status == NW_OK) {
        outputs[OUTPUT_LAT_E7] = (float)position.lat_e7;
        outputs[OUTPUT_LON_E7] = (float)position.lon_e7;
    }
    return status;
}

const nw_driver coast_driver = {
    "coast", NW_COAST, OUTPUT_COUNT, NULL, nw_coast_start_from_row, process_row, nw_coast_compute_countdown,
    NULL};
