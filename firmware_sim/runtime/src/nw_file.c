/* Validating a model file, and reading its msgpack in place. MIT licence. */
#include "nw_core.h"

#define LATEST_FORMAT 2
#define MAX_FILE_BYTES (4ul << 20)

NOINLINE uint32_t nw_crc32(const void *data, size_t size)
{
    static const uint32_t nibble_table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C, 0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C};
    const uint8_t *byte = (const uint8_t *)data;
    uint32_t crc = 0xFFFFFFFFu;
    while (size--) {
        crc ^= *byte++;
        crc = crc >> 4 ^ nibble_table[crc & 15];
        crc = crc >> 4 ^ nibble_table[crc & 15];
    }
    return ~crc;
}

/* The types before TEXT have a fixed size, and those from UINT have no bytes of their own. */
typedef enum { INVALID, OTHER, FLOAT, TEXT, BYTES, UINT, LIST, MAP } value_type;
typedef struct {
    value_type type;
    uint32_t size; /* a UINT's value; the item count of a LIST or MAP; otherwise the byte count */
    const uint8_t *body, *next;
} value_header;

OPTIMIZE_SIZE static uint32_t read_big_endian(const uint8_t *bytes, size_t count)
{
    uint32_t value = 0;
    while (count--)
        value = value << 8 | *bytes++;
    return value;
}

OPTIMIZE_SIZE static void read_header(const nw_reader *reader, nw_value cursor, value_header *header)
{
    /* For each marker from 0xC0: the type, and its fixed size or else the width of its size field. */
#define M(type, byte_count) (type << 4 | byte_count)
    static const uint8_t formats[32] = {
        M(OTHER, 0), INVALID,     M(OTHER, 0), M(OTHER, 0), M(BYTES, 1), M(BYTES, 2), M(BYTES, 4),
        INVALID,     INVALID,     INVALID,     M(FLOAT, 4), M(FLOAT, 8), M(UINT, 1),  M(UINT, 2),
        M(UINT, 4),  M(OTHER, 8), M(OTHER, 1), M(OTHER, 2), M(OTHER, 4), M(OTHER, 8), INVALID,
        INVALID,     INVALID,     INVALID,     INVALID,     M(TEXT, 1),  M(TEXT, 2),  M(TEXT, 4),
        M(LIST, 2),  M(LIST, 4),  M(MAP, 2),   M(MAP, 4)};
#undef M
    header->type = INVALID;
    header->size = 0;
    header->body = header->next = NULL;
    if (!cursor || cursor >= reader->end)
        return;
    uint32_t marker = *cursor++, type = OTHER, size = 0;
    if (marker < 0x80) {
        type = UINT, size = marker;
    } else if (marker < 0xA0) {
        type = marker < 0x90 ? MAP : LIST, size = marker & 15;
    } else if (marker < 0xC0) {
        type = TEXT, size = marker & 31;
    } else if (marker < 0xE0) {
        uint32_t width = size = formats[marker - 0xC0] & 15u;
        type = formats[marker - 0xC0] >> 4u;
        if (type == INVALID || width > (size_t)(reader->end - cursor))
            return;
        if (type >= TEXT) {
            size = read_big_endian(cursor, width);
            cursor += width;
        }
    }
    if (type != UINT && size > (size_t)(reader->end - cursor))
        return;
    header->type = (value_type)type;
    header->size = size;
    header->body = cursor;
    header->next = type >= UINT ? cursor : cursor + size;
}

/* Returns the address after the value at `cursor`, including its nested values. */
OPTIMIZE_SIZE static nw_value skip_value(const nw_reader *reader, nw_value cursor)
{
    for (size_t pending_count = 1; pending_count && cursor; pending_count--) {
        value_header header;
        read_header(reader, cursor, &header);
        cursor = header.next;
        pending_count += header.type == MAP ? 2 * header.size : header.type == LIST ? header.size : 0;
        if (cursor && pending_count - 1 > (size_t)(reader->end - cursor))
            return NULL;
    }
    return cursor;
}

OPTIMIZE_SIZE int nw_require_condition(nw_reader *reader, int condition)
{
    if (!condition && reader->status == NW_OK)
        reader->status = NW_UNSUPPORTED;
    return reader->status == NW_OK;
}

OPTIMIZE_SIZE int nw_is_text(const nw_reader *reader, nw_value value, const char *text)
{
    value_header header;
    uint32_t i = 0;
    read_header(reader, value, &header);
    while (header.type == TEXT && i < header.size && text[i] && header.body[i] == (uint8_t)text[i])
        i++;
    return header.type == TEXT && i == header.size && !text[i];
}

OPTIMIZE_SIZE nw_value nw_find_value(const nw_reader *reader, nw_value map, const char *name)
{
    value_header header;
    read_header(reader, map, &header);
    nw_value key = header.body;
    for (uint32_t i = 0; header.type == MAP && i < header.size && key; i++) {
        nw_value entry = skip_value(reader, key);
        if (nw_is_text(reader, key, name))
            return entry;
        key = skip_value(reader, entry);
    }
    return NULL;
}

OPTIMIZE_SIZE static size_t parse_uint(nw_reader *reader, nw_value cursor, size_t min_value, size_t max_value)
{
    value_header header;
    read_header(reader, cursor, &header);
    return nw_require_condition(reader,
                                header.type == UINT && header.size >= min_value && header.size <= max_value)
               ? header.size
               : 0;
}

OPTIMIZE_SIZE size_t nw_read_uint(nw_reader *reader, nw_value map, const char *name, size_t min_value,
                                  size_t max_value)
{
    return parse_uint(reader, nw_find_value(reader, map, name), min_value, max_value);
}

/* A float64 is narrowed with integer operations, because the processor may have no doubles. */
OPTIMIZE_SIZE float nw_read_float(nw_reader *reader, nw_value map, const char *name)
{
    value_header header;
    read_header(reader, nw_find_value(reader, map, name), &header);
    if (!nw_require_condition(reader, header.type == FLOAT))
        return 0.0f;
    uint32_t bits = read_big_endian(header.body, 4);
    if (header.size == 8) {
        uint32_t exponent = bits >> 20 & 0x7FF, low_bits = read_big_endian(header.body + 4, 4);
        uint32_t rounded =
            ((exponent - 896) << 23 | (bits & 0xFFFFF) << 3 | low_bits >> 29) + (low_bits >> 28 & 1);
        bits = (bits & 0x80000000u) | (exponent <= 896 ? 0 : exponent > 1150 ? 0x7F800000u : rounded);
    }
    return nw_require_condition(reader, is_finite(from_bits(bits))) ? from_bits(bits) : 0.0f;
}

/* The length at `cursor` must equal *length. If *length is 0, it is set to that length instead. */
OPTIMIZE_SIZE static nw_value read_length(nw_reader *reader, nw_value cursor, size_t *length)
{
    *length = *length ? parse_uint(reader, cursor, *length, *length) : parse_uint(reader, cursor, 1, 0x7FFF);
    return skip_value(reader, cursor);
}

OPTIMIZE_SIZE const float *nw_read_array(nw_reader *reader, nw_value map, const char *name, size_t *row_count,
                                         size_t *column_count)
{
    nw_value cursor = nw_find_value(reader, map, name);
    value_header shape, blob;
    read_header(reader, nw_find_value(reader, cursor, "shape"), &shape);
    read_header(reader, nw_find_value(reader, cursor, "f32"), &blob);
    nw_require_condition(reader,
                         shape.type == LIST && shape.size == (row_count ? 2u : 1u) && blob.type == BYTES);
    read_length(reader, row_count ? read_length(reader, shape.body, row_count) : shape.body, column_count);
    size_t count = (row_count ? *row_count : 1) * *column_count;
    if (!nw_require_condition(reader, blob.size == 4 * count && (uintptr_t)blob.body % 4 == 0))
        return NULL;
    const float *values = (const float *)(const void *)blob.body;
    return nw_require_condition(reader, nw_is_finite_array(values, count)) ? values : NULL;
}

OPTIMIZE_SIZE const float *nw_read_vector(nw_reader *reader, nw_value map, const char *name, size_t length)
{
    return nw_read_array(reader, map, name, NULL, &length);
}

OPTIMIZE_SIZE size_t nw_count_axes(const nw_reader *reader, nw_value array)
{
    value_header shape;
    read_header(reader, nw_find_value(reader, array, "shape"), &shape);
    return shape.size;
}

OPTIMIZE_SIZE static int has_prefix(const uint8_t *cursor, const char *text)
{
    while (*text && *cursor == (uint8_t)*text)
        cursor++, text++;
    return !*text;
}

OPTIMIZE_SIZE nw_status nw_open_kind(nw_model *model, const nw_driver *driver, const void *file, size_t size)
{
    const uint8_t *start = (const uint8_t *)file;
    model->kind = NW_CLOSED;
    if (!start || size < 24 || size > MAX_FILE_BYTES || start[0] != 0xDE ||
        !has_prefix(start + 3, "\250navwatch") || !has_prefix(start + size - 11, "\245crc32\316"))
        return NW_DAMAGED;
    model->checksum = read_big_endian(start + size - 4, 4);
    if (nw_crc32(start, size - 4) != model->checksum)
        return NW_DAMAGED;
    if ((uintptr_t)file % 4)
        return NW_MISALIGNED;

    nw_reader reader;
    model->obsolete_test_count = model->obsolete_outputs = 0;
    model->driver = driver;
    model->file = start;
    model->end = reader.end = start + size;
    reader.status = NW_OK;
    const uint32_t one = 1;
    const int is_little_endian = *(const uint8_t *)&one == 1;
    nw_require_condition(&reader, is_little_endian && skip_value(&reader, start) == reader.end);
    model->format = (uint32_t)nw_read_uint(&reader, start, "navwatch", 1, LATEST_FORMAT);
    if (reader.status != NW_OK)
        return reader.status;
    if (!nw_is_text(&reader, nw_find_value(&reader, start, "kind"), driver->name))
        return NW_WRONG_KIND;
    driver->read_fields(&reader, start, model);
    if (reader.status == NW_OK)
        model->kind = driver->kind;
    return reader.status;
}
