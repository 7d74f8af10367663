/* The state of the `coast` kind. Private: a program must not read or write these members. MIT licence.
 *
 * A member that ends in `age_s` is the time since an event, where the host stores its timestamp. An age
 * saturates where a 32-bit timestamp would wrap. Flags come first, where Thumb code reaches them in 2 bytes.
 */
#ifndef NW_COAST_STATE_H
#define NW_COAST_STATE_H

#define NW_COAST_AGE_COUNT 8
#define NW_COAST_TRIAL_COUNT 4
#define NW_RECEIVER_CHECKPOINT_COUNT 4
#define NW_CHECKPOINT_COUNT 5 /* with instruments */
#define NW_REACQUISITION_COUNT 8
#define NW_TEST_COUNT 22
#define NW_CIRCLE_SAMPLE_COUNT 5
#define NW_SPAN_COUNT 5
#define NW_INSTRUMENT_SAMPLE_COUNT 96
#define NW_BAND_COUNT 16
#define NW_SIGNAL_TEST_COUNT 4

typedef struct nw_coast nw_coast;
typedef uint16_t nw_half; /* IEEE 754 binary16 */

typedef struct {
    const float *mean, *projection, *vectors, *weights, *learned_state;
    const struct nw_thresholds *thresholds;
    float scale;
} nw_coast_fields;

/* The initialiser of a constant nw_model, for the header that `navwatch export` writes. `file` is an array of
 * format 2, and the arguments from `mean` to `thresholds` are offsets into it. */
/* clang-format off */
#define NW_FLOATS_AT(file, offset) (const float *)(const void *)((file) + (offset))
#define NW_COAST_MODEL_OF_FORMAT_2(file, checksum, mean, projection, vectors, weights, learned, thresholds, scale) \
    {NW_COAST, checksum, 2, 0, 0, NULL, file, (file) + sizeof(file), \
     {{NW_FLOATS_AT(file, mean), NW_FLOATS_AT(file, projection), NW_FLOATS_AT(file, vectors), \
       NW_FLOATS_AT(file, weights), NW_FLOATS_AT(file, learned), \
       (const struct nw_thresholds *)(const void *)((file) + (thresholds)), scale}}}
/* clang-format on */

typedef struct {
    int32_t lat_e7, lon_e7;
} nw_coordinates;

/* A position that is moved by many small displacements. */
typedef struct {
    nw_coordinates position;
    nw_xy remainder_e7;
} nw_moving_position;

/* ---- Dead reckoning: models/coasting, and monitor/engine/estimation. ---- */

typedef struct {
    nw_xy mean_mps, slow_mean_mps;
    float deviation_mps, short_deviation_mps, medium_deviation_mps, trend_mps, medium_trend_mps,
        long_trend_mps;
    float rms_trend_mps, history_s;
} nw_velocity_statistics;

/* A trusted fix and the features of the path to it. The vectors are in a wander-azimuth frame. */
typedef struct {
    nw_coordinates position;
    uint32_t time_ms;
    float radius95_m, observed_max_speed_mps, prior_weight, moving_s;
    uint32_t sample_index; /* a new track resets the members from here on */
    nw_xy north;           /* the unit vector of local north in that frame */
    nw_xy velocity_mps, mean_velocity_mps;
    float speed_mps, uncertainty_mps, confirmed_speed_mps, mean_speed_mps, jitter_mps;
    nw_velocity_statistics statistics;
} nw_path_state;

/* From the sample before the last to the last. */
typedef struct {
    nw_xy displacement_m;
    float dt_s;
} nw_sample_interval;

typedef struct {
    nw_path_state state;
    float log_scale;
} nw_checkpoint;

typedef struct {
    int kind;
    nw_xy gain, bias_mps;
} nw_rule;

typedef struct {
    nw_rule rule;
    nw_xy baseline_product;
    float error_coefficient;
    float rule_slopes_mps[NW_COAST_AGE_COUNT + 1],
        unaided_slopes_mps[NW_COAST_AGE_COUNT + 1]; /* of the error growth curves */
} nw_plan;

typedef struct {
    nw_xy bias_mps, error_m;
    float bound_m, slope_mps;
    uint32_t start_ms;
} nw_trial;

typedef struct {
    float log_scale;
    nw_trial trials[NW_COAST_TRIAL_COUNT];
} nw_error_scale;

typedef struct {
    int is_started, valid_sensors;
    nw_moving_position estimate;
    nw_xy north, velocity_mps;
    float radius95_m, age_s, bound_m, inflation_m, inflation_mps;
    nw_plan plan;
} nw_outage;

/* ---- The integrity monitor: monitor/engine/integrity. ---- */

/* The first members of an nw_increment, which the track keeps for the next fix. */
#define NW_LAST_INCREMENT_MEMBERS                                                                            \
    uint8_t is_placeholder, is_precise, is_degraded, follows_degraded, has_velocity, is_velocity_reported,   \
        is_repeated, has_velocity_fault, is_gap, is_break, is_jump, follows_jump, is_continuous,             \
        is_reacquisition, is_stale, is_sudden_stop;                                                          \
    nw_coordinates position;                                                                                 \
    float radius95_m, start_radius95_m, reported_speed_mps, speed_mps, duration_s;                           \
    nw_xy velocity_mps, displacement_m, expected_m

typedef struct {
    NW_LAST_INCREMENT_MEMBERS;
} nw_last_increment;

/* One fix, and the motion to it from the last fix that was not stale. increment.py documents the members. */
typedef struct {
    NW_LAST_INCREMENT_MEMBERS;
    nw_coordinates start;
    float interval_s; /* since the previous fix, stale or not */
    float noise_m, gate_m, multipath_m, stale_m, hold_duration_s;
    nw_xy velocity_change_mps, reported_m, jump_m;
} nw_increment;

typedef struct {
    int holds_at_rest;
    nw_xy missed_m, velocity_mps, stop_velocity_mps;
    float max_braking_mps2, mean_square_m2ps4, under_way_s;
} nw_stale_filter;

typedef struct {
    int has_last;
    float last_age_s, hold_duration_s, mean_square_m2, velocity_age_s;
    nw_xy velocity_mps;
    nw_stale_filter stale_filter;
    nw_last_increment last;
} nw_track;

typedef struct {
    nw_xy residual_m, unreported_m, scale_residual_m, velocity_change_mps;
    float scale_distance_m, distance_m, manoeuvre_m, mean_radius95_m, peak_radius95_m, onset_age_s;
} nw_velocity_detector;

typedef struct {
    uint8_t has_checkpoint, is_velocity_reported, has_altitude;
    nw_xy change_mps;
    float checkpoint_age_s, radius95_m, altitude_m, max_acceleration_mps2;
} nw_acceleration_detector;

typedef struct {
    int began_with_step;
    uint32_t sample_count;
    float speeds_mps[NW_CIRCLE_SAMPLE_COUNT]; /* oldest first */
    nw_xy velocity_mps;
    float sample_age_s, onset_age_s, fast_count, smooth_count, turn_rate_deg_s, arc_deg, circle_speed_mps;
} nw_circle_detector;

typedef struct {
    int holds_at_rest;
    float speed_mps, altitude_m, repeated_s, noisy_rest_s, resolution_m;
} nw_repetition_detector;

typedef struct {
    nw_moving_position mean;
    float survey_duration_s, survey_weight, onset_age_s;
} nw_reference_detector;

typedef struct {
    int has_last;
    float last_m, last_radius95_m, last_age_s, climb_mps, offset_m, tested_duration_s;
    float mean_height_m, height_duration_s;
} nw_altitude_detector;

typedef struct {
    uint8_t is_set, is_conclusive, is_reversed, is_ambiguous, follows_stored_position,
        jump_count; /* up to 2 */
    nw_moving_position corrected;
    float age_s, peak_m, path_length_m, slide_m, noise_m, gap_error_m, independent_speed_mps, benign_offset_m;
    float last_jump_m;
} nw_offset_track;

typedef struct {
    nw_xy offset_m;
    float bound_m, age_s; /* bound_m is 0 in a free entry */
} nw_reacquisition;

typedef struct {
    uint8_t cleared_by, was_stale;
    uint32_t live, conclusive, degraded, rejecting; /* sets of tests, as bit masks */
    uint32_t revision;
    float track_age_s, acquisition_age_s, last_distance_m;
    nw_xy remaining_offset_m; /* the part of an offset that was left when it ended at the last fix */
    nw_offset_track offset;
    /* For a signal test, how long it has passed. For another, how long the fixes have been nominal. */
    float nominal_durations_s[NW_TEST_COUNT];
    nw_reacquisition reacquisitions[NW_REACQUISITION_COUNT];
} nw_hypotheses;

/* Everything that the detectors and the hypotheses keep between fixes. It holds no pointer. */
typedef struct {
    uint32_t accepted_tests; /* those that were live when an operator accepted a fix */
    float fix_age_s, speed_onset_age_s, clock_offset_s, leap_correction_s;
    float other_track_m; /* added to the coasting radius, to cover the other possible tracks */
    nw_hypotheses hypotheses;
    nw_track track;
    nw_velocity_detector velocity;
    nw_acceleration_detector acceleration;
    nw_circle_detector circle;
    nw_repetition_detector repetition;
    nw_reference_detector reference;
    nw_altitude_detector altitude;
} nw_integrity;

/* ---- The instruments. ---- */

typedef struct {
    int sensors; /* as a rule's kind */
    uint32_t received_ms;
} nw_sensor_selector;

/* One for the speed, one for the heading, and one for their product. */
typedef struct {
    nw_xy reading, sum, mean;
    float count;
    uint32_t changed_ms;
} nw_instrument;

/* The sums of a weighted least-squares fit of a complex gain. */
typedef struct {
    nw_xy product;
    float weight;
} nw_regression_sums;

/* What the instruments learn from the fixes. It is all floats, so that a checkpoint can pack it. */
typedef struct {
    nw_xy baselines[3];
    nw_velocity_statistics body, current;
    nw_xy gain;
    nw_regression_sums level, change;
    float gain_sigma, block_count, change_square;
} nw_calibration;

typedef struct {
    uint8_t trial_kinds[NW_COAST_TRIAL_COUNT], has_mean[3], has_last_block, is_log_confirmed;
    uint32_t compared_ms[3];
    nw_instrument by_kind[3];
    nw_calibration calibration;
    nw_xy block_product, block_displacement_m, last_product, last_ground_mps;
    float block_duration_s, previous_speed_mps; /* the log's reading before this step */
    nw_xy trial_gains[NW_COAST_TRIAL_COUNT];    /* the gain of each aided trial's rule */
} nw_instruments;

typedef struct {
    float log_scale;
    nw_half calibration[sizeof(nw_calibration) / sizeof(float)], comparison_ages_s[3];
} nw_aided_checkpoint;

/* The means over about 5 s. `gap_s` is the rest of the time since the previous sample. */
typedef struct {
    nw_half water_mps[2], current_mps[2];
    uint8_t duration_ds, gap_s;
} nw_instrument_sample;

typedef struct {
    float value, constant_s, duration_s, change_count;
} nw_reading_activity;

/* While the instrument test fails: the true current if the fixes are dragged, and the drag. */
typedef struct {
    uint8_t is_failing, is_track_change;
    nw_xy baseline_mps, change_mps;
    float onset_age_s;
} nw_instrument_failure;

typedef struct {
    uint8_t has_water, has_agreed;
    uint8_t stored_count; /* of `samples` */
    uint8_t sample_count; /* the length of the host's queue, whose samples are end points */
    uint32_t sample_ms;
    nw_sensor_selector selector;
    nw_xy water_mps, water_m, current_m; /* the last reading, and the sums since the newest sample */
    float duration_s, rest_duration_s, mean_squares_m2[NW_SPAN_COUNT];
    nw_instrument_failure failure;
    nw_reading_activity activities[2];                        /* of the heading and of the speed */
    nw_instrument_sample samples[NW_INSTRUMENT_SAMPLE_COUNT]; /* newest first */
} nw_instrument_detector;

typedef struct {
    nw_xy heading, product_change_integral; /* the heading and the speed are the last valid readings */
    float speed_mps, unobserved_m, unaided_until_s;
} nw_aided_outage;

typedef struct {
    nw_xy heading; /* this step's readings, of which inputs.sensors are known */
    float speed_mps;
    int sensors; /* those that are also selected */
    nw_aided_outage outage;
    nw_sensor_selector selector;
    nw_instruments instruments;
    nw_error_scale scale;
    nw_instrument_detector detector;
    nw_aided_checkpoint checkpoints[NW_CHECKPOINT_COUNT];
} nw_aided_state;

/* ---- The signal tests: monitor/engine/integrity/signals. ---- */

typedef struct {
    float value, sample_count;
} nw_running_mean;

typedef struct {
    nw_running_mean level_dbhz, mean_dbhz, spread_db, satellite_count, radius95_m;
    nw_running_mean band_levels_dbhz[NW_BAND_COUNT];
    float band_satellite_counts[NW_BAND_COUNT]; /* each has the sample count of its band's level */
    nw_running_mean rf_levels[2 * NW_RF_PATH_COUNT];
} nw_signal_baseline;

typedef struct {
    uint8_t has_ratio, is_failing, sample_count;
    uint16_t failed_samples; /* bit n: the nth newest sample of the window had a ratio above 1 */
    uint16_t bands;          /* those that the last failing sample affected */
    float onset_age_s;
} nw_signal_test;

typedef struct {
    uint8_t has_had_fix, has_lost_fix, has_jamming_test, is_reported, is_flag_accepted, is_falling;
    uint16_t accepted_bands, compared_bands; /* the latter are those of the last imbalance test */
    uint8_t fading_sample_count;             /* 0, or 1 + the number of low scatters that fading explained */
    uint8_t last_satellite_count;
    float rf_levels[2 * NW_RF_PATH_COUNT];   /* each path's noise level, then each path's AGC count */
    float sample_due_s, update_due_s;        /* the time until each is due */
    float low_age_s, fix_age_s, no_fix_age_s, failure_age_s, imbalance_loss_db;
    nw_signal_test tests[NW_SIGNAL_TEST_COUNT];
    nw_signal_baseline baseline;
} nw_signal_monitor;

/* ---- The whole. ---- */

/* The optional inputs of the next step. */
typedef struct {
    uint8_t flags, has_few_satellites, has_clock_step, has_altitude;
    uint8_t sensors;              /* the instruments that gave a reading, as a rule's kind */
    uint8_t has_suspended_outage; /* a restored one, which continues only if the instruments are supplied */
    uint8_t has_signals, signal_count;
    const nw_signal *signals;
    float altitude_m, late_s;
} nw_optional_inputs;

struct nw_fix_tests;
typedef void nw_detector(nw_coast *coast, struct nw_fix_tests *tests);
enum {
    NW_ALTITUDE_DETECTOR,
    NW_STATUS_DETECTOR,
    NW_TIMING_DETECTOR,
    NW_INSTRUMENT_DETECTOR,
    NW_SIGNAL_DETECTOR,
    NW_OPTIONAL_DETECTOR_COUNT
};

struct nw_coast {
    nw_optional_inputs inputs;
    uint8_t vehicle, verdict, after_gap, accepts_next_fix;
    const nw_model *model;
    const struct nw_thresholds *thresholds;
    const struct nw_vehicle_profile *profile;
    /* An optional input's call sets these, so that a program without that call does not link its code. */
    const struct nw_aiding *aiding;
    const struct nw_signal_hooks *signal_hooks;
    nw_detector *optional_detectors[NW_OPTIONAL_DETECTOR_COUNT];
    uint32_t clock_offset_ms; /* from the caller's clock to now_ms, which continues across a reset */
    float assumed_max_speed_mps, radius95_m;

    /* nw_coast_save gives the members from here on, so they must hold no pointer. */
    uint32_t checksum, layout;
    uint8_t has_track, is_reset_pending, is_aided_trial_due, checkpoint_count, has_signal_state,
        has_aided_state;
    uint32_t now_ms, trial_ms;
    nw_path_state latest, sample; /* at the last trusted fix, and at the last one that was kept as a sample */
    nw_sample_interval sample_interval;
    nw_outage outage;
    nw_integrity integrity;
    nw_error_scale scale;
#ifdef NW_RECEIVER_ONLY
    nw_checkpoint checkpoints[NW_RECEIVER_CHECKPOINT_COUNT];
#else
    nw_checkpoint checkpoints[NW_CHECKPOINT_COUNT]; /* oldest first */
    /* Only the calls that NW_RECEIVER_ONLY omits use the last checkpoint, and initialise these. */
    nw_signal_monitor signals;
    nw_aided_state aided;
#endif
};

#endif
