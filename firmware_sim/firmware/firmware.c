/* Serves the runtime over a UART: one framed request, one framed reply. See docs/formats.md. */
#include "coast_driver.h"
#include "firmware.h"

#ifndef MODEL_CAPACITY_BYTES
#define MODEL_CAPACITY_BYTES 65536
#endif

enum { PROTOCOL_VERSION = 3, MAX_BODY_BYTES = 2048, CHECKSUM_BYTES = 4, REPLY_FLAG = 0x80 };
enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { HELLO = 1, WRITE, OPEN, START, STEP, COUNTDOWN };
enum { BAD_REQUEST = 64, NOT_READY }; /* statuses in addition to nw_status */

/* The headers' offsets align each frame's body to a word. */
enum { BODY_OFFSET = 4, REQUEST_HEADER_OFFSET = BODY_OFFSET - 2, REPLY_HEADER_OFFSET = BODY_OFFSET - 3 };
enum { FRAME_BYTES = BODY_OFFSET + MAX_BODY_BYTES + CHECKSUM_BYTES };
typedef union {
    uint8_t bytes[FRAME_BYTES];
    uint32_t words[FRAME_BYTES / 4];
    float floats[FRAME_BYTES / 4];
} frame;

static frame request, reply;
static size_t received_count, reply_word_count;
static int is_escaped, has_overflowed;

static union {
    uint8_t bytes[MODEL_CAPACITY_BYTES];
    float alignment;
} model_buffer;
static nw_model model;

/* One for each kind, not a union, so that `verify` can read each size from the image. */
static coast_run coast_state;
static nw_path drift_state;
static nw_sky gdop_state;
static const nw_model *screen_state;
static void *const states[] = {[NW_COAST] = &coast_state,
                               [NW_DRIFT] = &drift_state,
                               [NW_GDOP] = &gdop_state,
                               [NW_SCREEN] = &screen_state};

static int is_open, passed_self_test, is_started;
static uint32_t step_count;

static const nw_driver *get_driver(void) { return model.kind == NW_COAST ? &coast_driver : model.driver; }

static void append_word(uint32_t word) { reply.words[1 + reply_word_count++] = word; }

static int write_model(size_t size)
{
    uint32_t offset = request.words[1];
    if (size < 4 || offset > sizeof model_buffer || size - 4 > sizeof model_buffer - offset)
        return BAD_REQUEST;
    is_open = passed_self_test = is_started = 0;
    for (size_t i = 4; i < size; i++)
        model_buffer.bytes[offset++] = request.bytes[BODY_OFFSET + i];
    return NW_OK;
}

static nw_status run_self_test(void)
{
    switch (model.kind) {
    case NW_COAST: return nw_coast_self_test(&model, &coast_state.coast);
    case NW_DRIFT: return nw_path_self_test(&model, &drift_state);
    case NW_GDOP: return nw_sky_self_test(&model, &gdop_state);
    default: return nw_self_test(&model);
    }
}

static int open_model(size_t size)
{
    if (size != 4 || request.words[1] > sizeof model_buffer)
        return BAD_REQUEST;
    nw_status status = nw_open(&model, model_buffer.bytes, request.words[1]);
    is_open = status == NW_OK;
    if (is_open)
        status = run_self_test();
    passed_self_test = status == NW_OK;
    is_started = 0;
    return status;
}

/* A run that starts outside the envelope is not an error: its steps then output NaN. */
static int start_run(size_t size)
{
    if (size % 4)
        return BAD_REQUEST;
    if (!is_open)
        return NOT_READY;
    step_count = 0;
    nw_status status = get_driver()->start_run(states[model.kind], &model, &request.floats[1], size / 4);
    is_started = status == NW_OK || status == NW_OUTSIDE_ENVELOPE;
    return is_started ? NW_OK : (int)status;
}

static int process_steps(size_t size)
{
    if (!is_started)
        return NOT_READY;
    const size_t width = request.words[1], value_count = size / 4 - 1,
                 output_count = get_driver()->output_count;
    if (size < 8 || size % 4 || !width || value_count % width ||
        value_count / width * output_count > MAX_BODY_BYTES / 4)
        return BAD_REQUEST;
    for (size_t offset = 0; offset < value_count;
         offset += width, reply_word_count += output_count, step_count++) {
        nw_fill_array(&reply.floats[1 + reply_word_count], output_count, UNKNOWN);
        get_driver()->process_step(states[model.kind], &request.floats[2 + offset], width,
                                   &reply.floats[1 + reply_word_count]);
    }
    return NW_OK;
}

static int compute_countdown(size_t size)
{
    if (!is_started)
        return NOT_READY;
    if (size != 4 || !get_driver()->compute_countdown)
        return BAD_REQUEST;
    get_driver()->compute_countdown(states[model.kind], request.floats[1],
                                    &reply.floats[1 + reply_word_count++]);
    return NW_OK;
}

static int dispatch_command(uint8_t command, size_t size)
{
    switch (command) {
    case HELLO:
        append_word(PROTOCOL_VERSION);
        append_word(sizeof model_buffer);
        append_word(passed_self_test ? model.checksum : 0);
        append_word(step_count);
        return NW_OK;
    case WRITE: return write_model(size);
    case OPEN: return open_model(size);
    case START: return start_run(size);
    case STEP: return process_steps(size);
    case COUNTDOWN: return compute_countdown(size);
    default: return BAD_REQUEST;
    }
}

static void send_reply(void)
{
    append_word(nw_crc32(&reply.bytes[REPLY_HEADER_OFFSET],
                         BODY_OFFSET - REPLY_HEADER_OFFSET + 4 * reply_word_count));
    board_send(END);
    for (size_t i = REPLY_HEADER_OFFSET; i < BODY_OFFSET + 4 * reply_word_count; i++) {
        uint8_t byte = reply.bytes[i];
        if (byte == END || byte == ESCAPE) {
            board_send(ESCAPE);
            byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
        }
        board_send(byte);
    }
    board_send(END);
}

/* A corrupt request gets no reply. */
static void handle_frame(void)
{
    /* The CRC-32 of any data followed by its own little-endian CRC-32. */
    const uint32_t residue = 0x2144DF1C;
    const uint8_t *header = &request.bytes[REQUEST_HEADER_OFFSET];
    const size_t overhead = BODY_OFFSET - REQUEST_HEADER_OFFSET + CHECKSUM_BYTES;
    if (has_overflowed || received_count < overhead || nw_crc32(header, received_count) != residue ||
        header[0] & REPLY_FLAG)
        return;
    reply_word_count = 0;
    reply.bytes[REPLY_HEADER_OFFSET] = header[0] | REPLY_FLAG;
    reply.bytes[REPLY_HEADER_OFFSET + 1] = header[1];
    reply.bytes[REPLY_HEADER_OFFSET + 2] = (uint8_t)dispatch_command(header[0], received_count - overhead);
    send_reply();
}

void firmware_receive(uint8_t byte)
{
    if (byte == END) {
        handle_frame();
        received_count = 0;
        is_escaped = has_overflowed = 0;
    } else if (byte == ESCAPE) {
        is_escaped = 1;
    } else if (REQUEST_HEADER_OFFSET + received_count == FRAME_BYTES) {
        has_overflowed = 1;
    } else {
        if (is_escaped)
            byte = byte == ESCAPED_END ? END : ESCAPE;
        request.bytes[REQUEST_HEADER_OFFSET + received_count++] = byte;
        is_escaped = 0;
    }
}
