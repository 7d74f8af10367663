/* Declarations shared by the files of the integrity monitor. Private. MIT licence.
 *
 * The files mirror the modules of monitor/engine/integrity, which document the reasons. Horizontal vectors
 * have north as x and east as y. */
#ifndef NW_INTEGRITY_H
#define NW_INTEGRITY_H

#include "nw_coast_internal.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MAX_REMAINING_FRACTION 0.5f /* of an offset that has reversed */

/* A set of tests is a bit mask. The order groups them by domain, as `TESTS` in state_machine.py gives it. */
enum {
    TEST_JUMP = 1 << 0,
    TEST_REACQUISITION = 1 << 1,
    TEST_VELOCITY = 1 << 2,
    TEST_REFERENCE = 1 << 3,
    TEST_PLACEHOLDER = 1 << 4,
    TEST_FROZEN = 1 << 5,
    TEST_REPEATED_SOLUTION = 1 << 6,
    TEST_CIRCLE = 1 << 7,
    TEST_ACCELERATION = 1 << 8,
    TEST_SPEED = 1 << 9,
    TEST_HEIGHT = 1 << 10,
    TEST_INSTRUMENTS = 1 << 11,
    TEST_LATENCY = 1 << 12,
    TEST_NO_SOLUTION = 1 << 13,
    TEST_ALTITUDE = 1 << 14,
    TEST_CLOCK = 1 << 15,
    TEST_JAMMING = 1 << 16,
    TEST_RF_POWER = 1 << 17,
    TEST_BAND_IMBALANCE = 1 << 18,
    TEST_RESIDUAL_SPREAD = 1 << 19,
    TEST_SPOOFING_FLAG = 1 << 20,
    TEST_INTEGRITY_FLAG = 1 << 21,

    OFFSET_TESTS = TEST_REFERENCE - TEST_JUMP,
    MEASUREMENT_TESTS = TEST_JAMMING - TEST_NO_SOLUTION,
    SIGNAL_TESTS = (1 << NW_TEST_COUNT) - TEST_JAMMING,
    CONFIRMABLE_TESTS = OFFSET_TESTS | TEST_REFERENCE
};

/* From the dead-reckoned position to a fix. All is 0 if no fix has been trusted. */
typedef struct {
    uint8_t exists, is_reachable, is_within_bound, is_within_gate;
    nw_xy offset_m;
    float distance_m, bound_m, gate_m;
} nw_reference_offset;

/* One fix, and the results of its tests. */
typedef struct nw_fix_tests {
    /* Sets of tests. `passed` is needed only for MEASUREMENT_TESTS, SIGNAL_TESTS and TEST_REFERENCE. */
    uint32_t failed, passed, conclusive, rejecting;
    nw_increment step;
    uint32_t reversed;
    float rollback_age_s; /* of the earliest onset of a test that was not live */
    /* At most one of OFFSET_TESTS can fail. `benign_offset_m` is 0 if it cannot make the offset conclusive.
     */
    int follows_hold;
    nw_xy offset_m;
    float benign_offset_m, velocity_gate_m, reference_gate_m;
    nw_reference_offset reference;
} nw_fix_tests;

/* nw_integrity_track.c */
float nw_compute_max_displacement_m(const nw_coast *coast, float speed_mps, float duration_s);
void nw_add_track_fix(nw_coast *coast, nw_increment *step, nw_xy course);
void nw_continue_track(nw_track *track, const nw_increment *step);

/* nw_integrity_stale.c */
int nw_mark_if_stale(const nw_thresholds *thresholds, nw_track *track, nw_increment *step);
void nw_add_stale_increment(const nw_thresholds *thresholds, nw_track *track, nw_increment *step);
void nw_reset_stale_filter(nw_stale_filter *filter);

/* The detectors that every program links, in nw_detect_*.c. */
nw_detector nw_test_jump, nw_test_reacquisition, nw_test_frozen, nw_test_velocity, nw_test_acceleration,
    nw_test_speed, nw_test_circle, nw_test_reference;
int nw_is_reference_known(const nw_coast *coast);
void nw_survey_reference(nw_coast *coast, const nw_increment *step);

/* nw_integrity_monitor.c */
/* `onset_age_s` is the time for which fixes can have been false, or 0 if the fault begins at this fix. */
void nw_record_failure(const nw_coast *coast, nw_fix_tests *tests, uint32_t test, float onset_age_s);
void nw_process_fix(nw_coast *coast, nw_fix_tests *tests, const nw_fix *fix);

/* nw_integrity_hypotheses.c */
void nw_process_results(nw_coast *coast, nw_fix_tests *tests);
void nw_add_reacquisition(nw_coast *coast, const nw_reference_offset *reference);
nw_verdict nw_get_verdict(const nw_hypotheses *hypotheses);
void nw_end_hypotheses(nw_hypotheses *hypotheses, uint32_t tests, nw_cleared_by cleared_by);

/* nw_integrity_offset.c */
float nw_compute_offset_tolerance_m(const nw_coast *coast);
void nw_add_offset_increment(nw_coast *coast, const nw_fix_tests *tests);

/* nw_integrity_bound.c */
void nw_measure_reference(nw_coast *coast, nw_fix_tests *tests);
float nw_bound_position(nw_coast *coast, const nw_increment *step, const nw_coordinates **position);

/* The signal monitor is called only through this table, so that a program without it does not link it. */
typedef struct nw_signal_hooks {
    void (*add_epoch)(nw_coast *coast, const nw_fix *fix, float step_s);
    void (*accept_fix)(nw_coast *coast);
} nw_signal_hooks;

#ifdef __cplusplus
}
#endif

#endif
