/* The `coast` kind: the integrity monitor, and the position with its radius. Include navwatch.h. MIT licence.
 *
 * Define NW_RECEIVER_ONLY for the whole build to omit the instruments and signals, which are half an
 * nw_coast. */
#ifndef NW_COAST_H
#define NW_COAST_H

#include "nw_types.h"

/* Selects the limits of the envelope, and the maximum speed that is assumed until one has been observed. */
typedef enum { NW_ANY_VEHICLE, NW_FIXED, NW_BOAT, NW_SHIP, NW_CAR, NW_DRONE, NW_AIRCRAFT } nw_vehicle;

typedef enum {
    NW_ACQUIRING, /* there is no position */
    NW_TRACKING,  /* the fix is trusted, and is the position */
    NW_COASTING,  /* there is no fix: the position is dead-reckoned */
    NW_REFUSING,  /* the fix is rejected: the position is dead-reckoned */
    NW_DOUBTING   /* the fix is suspect: it is the position, and the radius covers the reference track */
} nw_coast_mode;

/* Degrees are in units of 1e-7. Each float is NaN if the receiver does not give it. */
typedef struct {
    int32_t lat_e7, lon_e7;
    float speed_mps, course_deg; /* over the ground */
    float radius95_m;            /* reported accuracy: 2.45 times one sigma, or 5.2 m times HDOP */
} nw_fix;

typedef struct {
    nw_coast_mode mode;
    int32_t lat_e7, lon_e7;
    float radius95_m; /* the true position is within this distance with 95% probability */
} nw_position;

/* These have the meanings of the host's `trust.verdict`, `trust.reasons` and `cleared_by`. */
typedef enum { NW_NO_FIX, NW_TRUSTED, NW_SUSPECT, NW_REJECTED } nw_verdict;

enum {
    NW_REASON_JUMP = 1 << 0,
    NW_REASON_VELOCITY = 1 << 1,
    NW_REASON_FROZEN = 1 << 2,
    NW_REASON_ENVELOPE = 1 << 3,
    NW_REASON_REFERENCE = 1 << 4,
    NW_REASON_INSTRUMENTS = 1 << 5,
    NW_REASON_ALTITUDE = 1 << 6,
    NW_REASON_TIME = 1 << 7,
    NW_REASON_LATE = 1 << 8,
    NW_REASON_RECEIVER = 1 << 9,
    NW_REASON_SIGNALS = 1 << 10
};

typedef enum {
    NW_NOT_CLEARED,
    NW_BY_OPERATOR,
    NW_BY_REFERENCE,
    NW_BY_OFFSET_REVERSED,
    NW_BY_WITHIN_BOUND,
    NW_BY_SIGNALS_NOMINAL
} nw_cleared_by;

typedef struct {
    nw_verdict verdict;       /* of the last step's fix */
    uint32_t reasons;         /* a NW_REASON_ bit for each live hypothesis, with or without a fix */
    nw_cleared_by cleared_by; /* the evidence that ended the last hypothesis */
    uint32_t revision;        /* changes when a hypothesis opens, strengthens or ends: call nw_coast_save */
} nw_trust;

/* The flags of nw_coast_set_status. */
enum {
    NW_OWN_ACCURACY = 1
        << 0,             /* radius95_m is from the receiver's sigma, not from HDOP: the gates are tighter */
    NW_SPOOFING = 1 << 1, /* the receiver reports spoofing */
    NW_NO_SPOOFING = 1 << 2, /* it reports that there is none, which is needed to end that hypothesis */
    NW_UNSAFE = 1 << 3,      /* its own integrity check failed */
    NW_NO_SOLUTION = 1 << 4, /* it gives a position, but reports that it has no solution */
    NW_JAMMING = 1 << 5      /* it reports jamming */
};

#define NW_MAX_SIGNALS 128
#define NW_UNKNOWN_ELEVATION (-128)
#define NW_RF_PATH_COUNT 3

/* One signal of a satellite that the receiver lists. */
typedef struct {
    uint16_t id; /* as in nw_satellite: 1000 × the system + the number */
    /* 0 if the receiver does not name it. GPS, QZSS: L1 0, L2 1, L5 2. GLONASS: L1 0, L2 1, L3 2.
     * Galileo: E1 0, E5a 1, E5b 2, E5 3, E6 4. BeiDou: B1I 0, B1C 1, B2a 2, B2b 3, B3 4. */
    uint8_t band;
    int8_t elevation_deg; /* or NW_UNKNOWN_ELEVATION */
    uint16_t cn0_dbhz_e2; /* C/N0 in units of 0.01 dB-Hz, or 0 if it is not tracked */
} nw_signal;

#include "nw_coast_state.h" /* defines nw_coast, whose members are private */

/* A constant model needs no call of this, so the program links neither the file's reader nor the self-test:
 *
 *     static const nw_model model = NAVWATCH_COAST_MODEL; // from navwatch_coast_model.h
 */
nw_status nw_open_coast(nw_model *model, const void *file, size_t size);

/* Like nw_self_test, but uses `scratch` instead of a second nw_coast on the stack. Call nw_coast_start on it
 * afterwards. */
nw_status nw_coast_self_test(const nw_model *model, nw_coast *scratch);

/* Call once. `model` must outlive `coast`. */
nw_status nw_coast_start(nw_coast *coast, const nw_model *model, nw_vehicle vehicle);

/* Call at each epoch, at any rate, with `fix` NULL if there was none. `time_ms` is any monotonic clock, and
 * may wrap.
 *
 * NW_OUTSIDE_ENVELOPE means that no position can be bounded: no fix has been trusted for 24 days or at all.
 * NW_BAD_INPUT discards the epoch with its optional inputs. */
nw_status nw_coast_step(nw_coast *coast, uint32_t time_ms, const nw_fix *fix, nw_position *position);

/* Gives the result of the last step, including one that returned NW_OUTSIDE_ENVELOPE. */
void nw_coast_get_trust(const nw_coast *coast, nw_trust *trust);

/* Computes the time until the radius exceeds `limit_m`, if the motion continues with no fix. With a fix, it
 * is for an outage that starts at once. It is 0 if the radius is already over the limit, and at most
 * NW_HORIZON_S. */
nw_status nw_coast_seconds_to_limit(nw_coast *coast, float limit_m, float *seconds);

/* Trusts the next fix, and ends every hypothesis: for an operator's override, or after the vehicle has been
 * transported. */
void nw_coast_accept(nw_coast *coast);

/* For NW_FIXED: the antenna's known position, in place of a survey of the first fixes, which a spoofer could
 * supply. Call after nw_coast_start and any nw_coast_restore. `time_ms` is the present time on the clock of
 * the steps that follow. Accepting a fix discards the position, and starts a survey. */
nw_status nw_coast_set_reference(nw_coast *coast, uint32_t time_ms, int32_t lat_e7, int32_t lon_e7);

/* ---- Optional inputs. Each applies to the next step only, and is linked only if it is called. ---- */

/* `altitude_m` is above any one datum, or NaN. */
nw_status nw_coast_set_altitude(nw_coast *coast, float altitude_m);

/* `used_count` is the number of satellites in the solution, or 0 if it is unknown. */
nw_status nw_coast_set_status(nw_coast *coast, unsigned used_count, unsigned flags);

/* `clock_step_s` is a step of the receiver's time against `time_ms`. Give 0 for one of up to 3 s, which is
 * jitter or a leap second. Report a drift as a step whenever it has accumulated to over 3 s. `late_s` is the
 * fix's latency above the receiver's usual one. */
nw_status nw_coast_set_timing(nw_coast *coast, float clock_step_s, float late_s);

#ifndef NW_RECEIVER_ONLY
/* Instruments that work without GNSS: a true heading, and a speed from a log or an odometer. Either may be
 * NaN. They aid the dead reckoning, and together they detect a drag. */
nw_status nw_coast_instruments(nw_coast *coast, float heading_deg, float speed_mps);

/* Call about once a second, with or without a fix. List each satellite's signals consecutively, with each
 * band once. The next step reads `signals`, so they must stay valid until then. */
nw_status nw_coast_set_signals(nw_coast *coast, const nw_signal *signals, size_t count);

/* Call with nw_coast_set_signals, for each RF path that the receiver reports. The values are in the
 * receiver's own units, or 0 if unknown. */
nw_status nw_coast_set_rf_levels(nw_coast *coast, unsigned path, float noise_level, float agc_count);

/* Returns whether the signals or the receiver show jamming. It is 0 without nw_coast_set_signals. */
int nw_coast_is_jamming(const nw_coast *coast);
#endif

/* ---- Across a reset. ---- */

/* Returns the bytes to store, and sets `*size`, which is under sizeof(nw_coast). They are part of `coast`, so
 * copy them before its next call. */
const void *nw_coast_save(nw_coast *coast, size_t *size);

/* Call directly after nw_coast_start. `saved` is at a multiple of 4, and `size` may include padding.
 * `time_ms` is the present time on the clock of the steps that follow. `elapsed_s` is the time since the last
 * step before nw_coast_save, or NaN, which counts as a day.
 *
 * NW_DAMAGED means that `saved` is blank, corrupt or from another release. `coast` is then unchanged. */
nw_status nw_coast_restore(nw_coast *coast, const void *saved, size_t size, uint32_t time_ms,
                           float elapsed_s);

#endif
