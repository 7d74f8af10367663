/* navwatch onboard runtime: runs the model files that `navwatch export` writes. MIT licence.
 *
 * C99, with no heap, no I/O and no global state. The caller owns every struct, and must not access
 * their members unless a comment says so. Calls on different structs may run at the same time.
 * It needs a little-endian processor with IEEE 754 floats, and must not be compiled with -ffast-math.
 *
 * Unless a function returns NW_OK, each float output is NaN, never a small radius.
 *
 * Each kind's calls are described in its own header. Its opening function, such as nw_open_coast, checks
 * the whole file. The model then reads the file in place, so it must stay valid, in flash or RAM.
 */
#ifndef NAVWATCH_H
#define NAVWATCH_H

#include "nw_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "nw_coast.h"
#include "nw_drift.h"
#include "nw_gdop.h"
#include "nw_screen.h"

struct nw_model {
    nw_kind kind;      /* may be read */
    uint32_t checksum; /* may be read: `navwatch inspect` shows the same */
    uint32_t format;   /* may be read: the version of the file's format */
    /* The test vectors that an earlier release's logic gave: a count of the last steps, and a bit for each
     * output. */
    uint16_t obsolete_test_count, obsolete_outputs;
    const struct nw_driver *driver; /* NULL in a constant model */
    const uint8_t *file, *end;
    union {
        nw_coast_fields coast;
        nw_drift_fields drift;
        nw_gdop_fields gdop;
        nw_lssvm screen;
    } as;
};

/* Opens a model of any kind. It links the code of every kind, so prefer the kind's own opening function. */
nw_status nw_open(nw_model *model, const void *file, size_t size);

/* Runs the file's test vectors, if it has any, and compares with the host's outputs to 0.1%.
 * It returns NW_UNSUPPORTED for a constant model, which nw_coast.h describes. */
nw_status nw_self_test(const nw_model *model);

/* The CRC-32 of zlib, as model files use it. */
uint32_t nw_crc32(const void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
