/* Declarations shared by the files of the signal tests. Private. MIT licence. */
#ifndef NW_SIGNALS_H
#define NW_SIGNALS_H

#include "nw_integrity.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NOMINAL_SAMPLE_INTERVAL_S 5.0f
#define MIN_BASELINE_SAMPLE_COUNT 5.0f
#define GPS_L1_BAND 0
#define PRIMARY_BANDS 0x849u /* the first band of each system, as a bit mask */

/* The indices of nw_signal_monitor.tests, in the order of their bits from TEST_JAMMING. */
enum { CN0_LOSS, RF_POWER, BAND_IMBALANCE, RESIDUAL_SPREAD };

typedef enum { NOT_TESTED, PASSED, FAILED } nw_sample_result;

typedef struct {
    float count, level_dbhz, mean_dbhz, spread_db; /* the others are not valid if `count` is 0 */
} nw_cn0_statistics;

/* One epoch's signals, reduced to the statistics that the tests share. */
typedef struct {
    const nw_thresholds *thresholds;
    const nw_signal *signals;
    size_t signal_count;
    uint32_t visible_bands; /* the primary bands of the systems with enough satellites high in the sky */
    int has_fix;
    float radius95_m;          /* NaN unless the receiver reports its own accuracy */
    nw_cn0_statistics overall; /* of each satellite's strongest signal */
    nw_cn0_statistics bands[NW_BAND_COUNT];
    /* A linked list of each band's tracked signals. A link is an index plus 1, or 0 at the end. */
    uint8_t first_links[NW_BAND_COUNT], next_links[NW_MAX_SIGNALS];
} nw_signal_sample;

static inline float get_cn0_dbhz(const nw_signal *signal) { return signal->cn0_dbhz_e2 / 100.0f; }

/* nw_signal_sample.c */
/* Returns an index below NW_BAND_COUNT, NW_BAND_COUNT for a regional system, or -1 if `signal` is invalid. */
int nw_find_band(const nw_signal *signal);
void nw_measure_signals(nw_signal_sample *sample);
void nw_add_baseline_sample(nw_signal_monitor *monitor, const nw_signal_sample *sample);
float nw_get_known_mean(const nw_running_mean *mean); /* NaN until it has enough samples */

/* nw_signal_tests.c. Each tests this sample alone. */
typedef nw_sample_result nw_sample_test(nw_signal_monitor *monitor, const nw_signal_sample *sample);
nw_sample_test nw_test_cn0_loss, nw_test_rf_power, nw_test_band_imbalance, nw_test_residual_spread;

#ifdef __cplusplus
}
#endif

#endif
