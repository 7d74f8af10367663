/* Fuzzes the model loader, the runtime and the firmware's frame parser. Build it with sanitisers.
 *
 *     fuzz ROUNDS MODEL...    every truncation and changed byte, then ROUNDS seeded mutations of each file
 *
 * With -DLIBFUZZER -fsanitize=fuzzer it is a libFuzzer target instead: give it model files as its corpus.
 */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coast_driver.h"
#include "firmware.h"

static unsigned long opened_count, output_count, reply_bytes, restored_count;
static uint32_t seen_reasons;
static uint32_t seed = 1;

static uint32_t draw_integer(uint32_t bound)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 8) % bound;
}

static float draw_float(void)
{
    static const float edge_values[] = {0,      1,    -1,    90,     180,      1e-30f,
                                        1e-42f, 1e6f, 3e38f, -3e38f, INFINITY, NAN};
    return draw_integer(4) ? (float)draw_integer(4000) / 40
                           : edge_values[draw_integer(sizeof edge_values / sizeof *edge_values)];
}

/* An exact copy on the heap, so that the sanitiser sees any read past its end. */
static void *copy_to_heap(const void *data, size_t size)
{
    return memcpy(malloc(size ? size : 1), data, size);
}

static void check_outputs(nw_status status, const float *outputs, size_t count)
{
    output_count += status == NW_OK;
    while (count--)
        assert(status == NW_OK ? isfinite(outputs[count]) : isnan(outputs[count]));
}

/* Returns a heap copy of `row` with a few values replaced, and sometimes with another `*width`. */
static float *mutate_row(const float *row, size_t *width)
{
    static float mutated[512];
    size_t copied_count = *width < 256 ? *width : 256;
    *width = draw_integer(8) ? copied_count : draw_integer(64);
    for (size_t i = 0; i < *width; i++)
        mutated[i] = i < copied_count && draw_integer(2 * (uint32_t)copied_count) ? row[i] : draw_float();
    return copy_to_heap(mutated, 4 * *width);
}

/* Runs the kind's driver, and so its public calls, on rows near its test vectors. */
static void exercise_driver(const nw_model *model)
{
    static const float zero_errors[NW_SOURCES];
    float outputs[NW_MAX_OUTPUT_COUNT];
    check_outputs(nw_screen(model, zero_errors, &outputs[0], &outputs[1]), outputs, 2);
    if (model->kind == NW_CLOSED)
        return;
    nw_reader reader;
    nw_value tests = nw_find_tests(model, &reader);
    size_t step_count = 0, width = 0, start_width = 0;
    const float *inputs = nw_read_array(&reader, tests, "inputs", &step_count, &width);
    const float *start = nw_find_value(&reader, tests, "start")
                             ? nw_read_array(&reader, tests, "start", NULL, &start_width)
                             : NULL;
    if (reader.status != NW_OK)
        return;
    union {
        nw_coast coast;
        nw_path path;
        nw_sky sky;
    } state;
    float *row = mutate_row(start, &start_width);
    nw_status start_status = model->driver->start_run(&state, model, row, start_width);
    free(row);
    for (size_t step = 0;
         step < step_count && step < 6 && (start_status == NW_OK || start_status == NW_OUTSIDE_ENVELOPE);
         step++) {
        size_t count = width;
        row = mutate_row(inputs + step * width, &count);
        nw_fill_array(outputs, NW_MAX_OUTPUT_COUNT, NAN);
        check_outputs(model->driver->process_step(&state, row, count, outputs), outputs, 1);
        free(row);
        if (model->driver->compute_countdown)
            check_outputs(model->driver->compute_countdown(&state, draw_float(), outputs), outputs, 1);
    }
}

/* Returns `value`, or rarely another. */
static float corrupt_float(float value) { return draw_integer(300) ? value : draw_float(); }

/* Restores a state as it was saved, and with a changed byte or size, which must leave `coast` unchanged. */
static void exercise_reset(nw_coast *coast, const nw_model *model, uint32_t *time_ms)
{
    size_t size;
    const void *bytes = nw_coast_save(coast, &size);
    uint8_t *saved = copy_to_heap(bytes, size), *truncated;
    size_t offset = draw_integer((uint32_t)size);
    *time_ms = draw_integer(1u << 24) << 8;
    assert(nw_coast_start(coast, model, (nw_vehicle)draw_integer(NW_AIRCRAFT + 1)) == NW_OK);
    assert(nw_coast_restore(coast, truncated = copy_to_heap(saved, offset), offset, 0, 1) == NW_DAMAGED);
    saved[offset] ^= 0x10;
    assert(nw_coast_restore(coast, saved, size, 0, 1) == NW_DAMAGED);
    saved[offset] ^= 0x10;
    restored_count += nw_coast_restore(coast, saved, size, *time_ms, draw_float()) == NW_OK;
    free(truncated);
    free(saved);
}

static nw_signal *set_random_signals(nw_coast *coast, float level_dbhz, float spread_db)
{
    size_t count = draw_integer(50) ? 24 : draw_integer(NW_MAX_SIGNALS + 9);
    nw_signal *signals = malloc(count * sizeof *signals + 1);
    for (size_t i = 0; i < count; i++) {
        signals[i].id =
            (uint16_t)(draw_integer(2000) ? 1000 * (1 + i / 12 % 7) + i / 2 : draw_integer(65536));
        signals[i].band = (uint8_t)(draw_integer(2000) ? i % 2 : draw_integer(256));
        signals[i].elevation_deg = (int8_t)(draw_integer(50) ? 3 * i % 90 : draw_integer(256));
        signals[i].cn0_dbhz_e2 =
            (uint16_t)(draw_integer(2000) ? 100 * level_dbhz + spread_db * (float)draw_integer(100)
                                          : (float)draw_integer(65536));
    }
    nw_coast_set_signals(coast, signals, count);
    nw_coast_set_rf_levels(coast, draw_integer(NW_RF_PATH_COUNT + 1), corrupt_float(4000 / level_dbhz),
                           corrupt_float(level_dbhz));
    return signals;
}

/* Makes every call of the `coast` kind on a plausible track, with faults and with a few arbitrary values. */
static void exercise_coast(const nw_model *model, int step_count)
{
    nw_coast *coast = malloc(sizeof *coast);
    uint32_t time_ms = 0, fault = 0;
    uint32_t lat_e7 = draw_integer(4) ? 450000000 : 899990000, lon_e7 = draw_integer(4) ? 0 : 1799990000;
    assert(nw_coast_start(coast, model, (nw_vehicle)draw_integer(NW_AIRCRAFT + 1)) == NW_OK);
    nw_coast_set_reference(coast, time_ms, (int32_t)(lat_e7 + draw_integer(20000)), (int32_t)lon_e7);
    while (step_count--) {
        fault = draw_integer(fault ? 60 : 120) ? fault : fault ? 0 : draw_integer(12);
        time_ms += draw_integer(200) ? 1000 : draw_integer(1u << 24) >> draw_integer(24) << draw_integer(9);
        lat_e7 += fault == 1 ? 0 : fault == 2 ? 900 : 450;
        lon_e7 += draw_integer(300) ? (fault == 3) * 400u
                                    : draw_integer(1u << 24) >> draw_integer(16) << draw_integer(9);
        nw_fix fix = {(int32_t)(lat_e7 % 900000001), (int32_t)(lon_e7 % 3600000001u - 1800000000),
                      corrupt_float(fault == 4 ? 90 : 5), corrupt_float(0), corrupt_float(4)};
        float noise = (float)draw_integer(100) / 1000;
        if (fault != 5)
            nw_coast_instruments(coast, corrupt_float(noise), corrupt_float((fault == 6 ? 3.5f : 5) + noise));
        nw_coast_set_altitude(coast, corrupt_float(fault == 7 ? 900 : 10));
        nw_coast_set_status(coast, draw_integer(100), fault == 8 ? draw_integer(70) : NW_NO_SPOOFING);
        nw_coast_set_timing(coast, draw_integer(10) ? 0 : corrupt_float(0), corrupt_float(0));
        nw_signal *signals = set_random_signals(coast, fault == 9 ? 12 : 40, fault == 10 ? 1 : 10);
        if (!draw_integer(200))
            nw_coast_accept(coast);
        nw_position position;
        nw_trust trust;
        nw_status status = nw_coast_step(coast, time_ms, fault == 11 ? NULL : &fix, &position);
        free(signals);
        check_outputs(status, &position.radius95_m, 1);
        nw_coast_get_trust(coast, &trust);
        assert(status != NW_OK || (trust.verdict == NW_TRUSTED) == (position.mode == NW_TRACKING));
        assert(trust.verdict == NW_NO_FIX || (trust.verdict == NW_TRUSTED) == !trust.reasons);
        seen_reasons |= trust.reasons;
        nw_coast_is_jamming(coast);
        float seconds;
        if (!draw_integer(8))
            check_outputs(nw_coast_seconds_to_limit(coast, draw_float(), &seconds), &seconds, 1);
        if (!draw_integer(400))
            exercise_reset(coast, model, &time_ms);
    }
    free(coast);
}

static nw_status fuzz_model(const uint8_t *data, size_t size, int make_checksum_valid)
{
    nw_model model;
    uint8_t *file = copy_to_heap(data, size);
    if (make_checksum_valid && size >= 4) {
        uint32_t checksum = nw_crc32(file, size - 4);
        for (size_t i = 0; i < 4; i++)
            file[size - 1 - i] = (uint8_t)(checksum >> 8 * i);
    }
    nw_status status = nw_open(&model, file, size);
    opened_count += status == NW_OK;
    if (!draw_integer(32))
        nw_self_test(&model);
    exercise_driver(&model);
    if (model.kind == NW_COAST && !draw_integer(make_checksum_valid ? 16 : 8))
        exercise_coast(&model, make_checksum_valid ? 300 : 20000);
    free(file);
    return status;
}

void board_send(uint8_t byte)
{
    (void)byte;
    reply_bytes++;
}

static void send_frame(uint8_t command, const void *body, size_t size)
{
    uint8_t payload[4096] = {command};
    memcpy(payload + 2, body, size);
    uint32_t checksum = nw_crc32(payload, size + 2);
    memcpy(payload + size + 2, &checksum, 4);
    firmware_receive(0xC0);
    for (size_t i = 0; i < size + 6; i++) {
        int needs_escape = payload[i] == 0xC0 || payload[i] == 0xDB;
        firmware_receive(needs_escape ? 0xDB : payload[i]);
        if (needs_escape)
            firmware_receive(payload[i] == 0xC0 ? 0xDC : 0xDD);
    }
    firmware_receive(0xC0);
}

/* As raw bytes, then as frames with valid checksums: a command, two bytes of size, and a body. */
static void fuzz_frames(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        firmware_receive(data[i]);
    while (size >= 3) {
        size_t body_size = (size_t)(data[1] | data[2] << 8) % 2200;
        body_size = body_size > size - 3 ? size - 3 : body_size;
        send_frame(data[0] % 8, data + 3, body_size);
        data += 3 + body_size;
        size -= 3 + body_size;
    }
}

static void upload_model(const uint8_t *model, uint32_t size)
{
    for (uint32_t offset = 0; offset < size; offset += 1020) {
        uint32_t body[256] = {offset}, chunk_size = size - offset < 1020 ? size - offset : 1020;
        memcpy(body + 1, model + offset, chunk_size);
        send_frame(2, body, 4 + chunk_size);
    }
    send_frame(3, &size, 4);
}

#ifdef LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    seed = (uint32_t)size;
    if (fuzz_model(data, size, 1) == NW_OK)
        upload_model(data, (uint32_t)size);
    fuzz_frames(data, size);
    return 0;
}
#else
/* Most of a file is float data, so mutations target the bytes near keys, which hold its structure. */
static size_t mutate_file(uint8_t *data, size_t size)
{
    for (uint32_t mutation_count = 1 + draw_integer(3); mutation_count--;) {
        size_t offset = draw_integer((uint32_t)size - 16);
        while (draw_integer(4000) && offset < size - 17 && memcmp(data + offset, "\245shape", 6) &&
               data[offset] != 0xCB)
            offset++;
        offset = (offset + size + draw_integer(40) - 16) % (size - 12);
        float value = draw_float();
        switch (draw_integer(5)) {
        case 0: data[offset] = (uint8_t)draw_integer(256); break;
        case 1: data[offset] = (uint8_t)(0xC0 + draw_integer(32)); break;
        case 2: data[offset] = (uint8_t)(data[offset] + draw_integer(3) - 1); break;
        case 3: memcpy(data + offset / 4 * 4, &value, 4); break;
        default: memmove(data + offset, data + offset + 4, (size -= 4) - offset);
        }
    }
    return size;
}

static void send_random_request(void)
{
    uint8_t request[3 + 2400] = {(uint8_t)draw_integer(8)};
    for (size_t i = 0; i < 600; i++) {
        float value = draw_float();
        memcpy(request + 3 + 4 * i, &value, 4);
    }
    if (draw_integer(2)) { /* an offset, a size or a count, near an edge */
        uint32_t word = (draw_integer(2) ? 65536u : 0u) + draw_integer(2200) - 1100;
        word = draw_integer(2) ? word : draw_integer(40); /* or the width of a row */
        memcpy(request + 3, &word, 4);
    }
    size_t size = draw_integer(3) ? 4 * draw_integer(12) : draw_integer(2200);
    request[1] = (uint8_t)size;
    request[2] = (uint8_t)(size >> 8);
    fuzz_frames(request, 3 + size);
}

int main(int argc, char **argv)
{
    static uint8_t model[65536], mutated[65536];
    unsigned long rejected_count = 0;
    for (int argument_index = 2; argument_index < argc; argument_index++) {
        FILE *file = fopen(argv[argument_index], "rb");
        size_t size = fread(model, 1, sizeof model, file);
        fclose(file);
        assert(fuzz_model(model, size, 0) == NW_OK);
        for (size_t offset = 0; offset < size; offset++, rejected_count += 2) {
            memcpy(mutated, model, size);
            mutated[offset] ^= (uint8_t)(1 + draw_integer(255));
            assert(fuzz_model(mutated, size, 0) == NW_DAMAGED && fuzz_model(model, offset, 0) == NW_DAMAGED);
        }
        for (long round = 0; round < atol(argv[1]); round++) {
            memcpy(mutated, model, size);
            fuzz_model(mutated, mutate_file(mutated, size), 1);
            if (round % 50 == 0) {
                upload_model(model, (uint32_t)size);
                fuzz_model(model, size, 0);
            }
            send_random_request();
        }
    }
    printf("%lu %lu %lu %lu %lu %lu\n", rejected_count, opened_count, output_count, reply_bytes,
           restored_count, (unsigned long)seen_reasons);
    return 0;
}
#endif
