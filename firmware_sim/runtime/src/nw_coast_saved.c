/* The state across a reset. To the monitor, a reset is an outage. See integrity/persistence. MIT licence. */
#include "nw_coast_internal.h"

#define LAYOUT_VERSION 1u /* increment it when a saved member of nw_coast changes */
#define FIRST_SAVED_OFFSET offsetof(nw_coast, checksum)
#define UNKNOWN_ELAPSED_S 86400.0f
#define MAX_ELAPSED_S 1.7e6f /* 20 days, which MAX_AGE_MS exceeds */

enum { CHECKSUM, LAYOUT, HEADER_WORD_COUNT };

/* The saved size is in the low half. The high half differs between releases whose states differ in size. */
static inline uint32_t compute_layout(size_t size)
{
    return (uint32_t)((LAYOUT_VERSION + NW_RECEIVER_STATE_BYTES - FIRST_SAVED_OFFSET) << 16 | size);
}

COMPACT static uint32_t compute_checksum(const void *saved, size_t size)
{
    return nw_crc32((const uint32_t *)saved + LAYOUT, size - sizeof(uint32_t));
}

COMPACT const void *nw_coast_save(nw_coast *coast, size_t *size)
{
    *size = NW_RECEIVER_STATE_BYTES - FIRST_SAVED_OFFSET;
#ifndef NW_RECEIVER_ONLY
    if (coast->has_aided_state)
        *size = sizeof *coast - FIRST_SAVED_OFFSET;
    else if (coast->has_signal_state)
        *size = offsetof(nw_coast, aided) - FIRST_SAVED_OFFSET;
#endif
    const void *saved = (const char *)coast + FIRST_SAVED_OFFSET;
    coast->layout = compute_layout(*size);
    coast->checksum = compute_checksum(saved, *size);
    return saved;
}

COMPACT nw_status nw_coast_restore(nw_coast *coast, const void *saved, size_t size, uint32_t time_ms,
                                   float elapsed_s)
{
    uint32_t header[HEADER_WORD_COUNT];
    if (!coast->model)
        return NW_WRONG_KIND;
    if ((uintptr_t)saved % 4)
        return NW_MISALIGNED;
    if (elapsed_s < 0.0f)
        return NW_BAD_INPUT;
    if (!saved || size < sizeof header)
        return NW_DAMAGED;
    nw_copy_memory(header, saved, sizeof header);
    size_t saved_size = header[LAYOUT] & 0xFFFC;
    if (header[LAYOUT] != compute_layout(saved_size) || saved_size > size ||
        saved_size < NW_RECEIVER_STATE_BYTES - FIRST_SAVED_OFFSET ||
        saved_size > sizeof *coast - FIRST_SAVED_OFFSET ||
        header[CHECKSUM] != compute_checksum(saved, saved_size))
        return NW_DAMAGED;
    nw_copy_memory((char *)coast + FIRST_SAVED_OFFSET, saved, saved_size);

    if (!is_known(elapsed_s))
        elapsed_s = UNKNOWN_ELAPSED_S;
    if (elapsed_s > MAX_ELAPSED_S)
        coast->has_track = coast->checkpoint_count = 0;
    coast->clock_offset_ms = coast->now_ms + (uint32_t)(1000.0f * nw_min(elapsed_s, MAX_ELAPSED_S)) - time_ms;
    /* The bound of an aided outage holds only while the instruments' code checks their readings. */
    if (coast->outage.plan.rule.kind) {
        coast->inputs.has_suspended_outage = (uint8_t)coast->outage.is_started;
        coast->outage.is_started = 0;
    }
#ifndef NW_RECEIVER_ONLY
    if (coast->has_signal_state) /* a reset is a loss of the fix */
        coast->signals.no_fix_age_s = 0.0f;
#endif
    /* The time without power is no evidence of nominal signals. */
    nw_fill_array(coast->integrity.hypotheses.nominal_durations_s, NW_TEST_COUNT, -INFINITE);
    return NW_OK;
}
