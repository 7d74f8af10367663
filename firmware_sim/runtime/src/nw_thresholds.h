/* The integrity monitor's thresholds. Private. MIT licence.
 *
 * Each has the name, unit and default of a field of the host's `Parameters`, where its source is documented.
 * A model file's array `thresholds` is an nw_thresholds, and `navwatch export` takes the order from this
 * file. So a change of these lists changes the file format. The defaults apply to a file without that array.
 */
#ifndef NW_THRESHOLDS_H
#define NW_THRESHOLDS_H

/* clang-format off */
#define NW_MOTION_THRESHOLDS(X) \
    X(max_step_duration_s, 15.0f) \
    X(step_scale, 1.0f) \
    X(min_step_gate_m, 4.0f) \
    X(step_gate_radii, 2.0f) \
    X(step_gate_rms, 6.0f) \
    X(step_noise_time_constant_s, 60.0f) \
    X(timestamp_jitter_s, 1.0f) \
    X(precise_timestamp_jitter_s, 0.05f) \
    X(max_timestamp_error_m, 40.0f) \
    X(manoeuvre_mps2, 10.0f) \
    X(velocity_noise_mps, 6.0f) \
    X(max_courseless_speed_mps, 2.5f) \
    X(outlier_radius_ratio, 3.0f) \
    X(speed_margin_ratio, 1.5f) \
    X(road_speed_mps, 45.0f) \
    X(min_transport_gap_s, 600.0f) \
    X(multipath_radii, 6.0f) \
    X(min_multipath_m, 120.0f) \
    X(degraded_radius_m, 20.0f) \
    X(cold_start_duration_s, 120.0f) \
    X(cold_start_offset_m, 1000.0f) \
    X(cold_start_radii, 30.0f) \
    X(first_fix_duration_s, 10.0f) \
    X(max_offset_m, 2.1e7f) \
    X(reacquisition_scale, 1.0f) \
    X(reference_gate_radii, 4.0f) \
    X(tentative_duration_s, 3600.0f) \
    X(max_independent_motion_noise_mps, 3.0f) \
    X(offset_drift_ratio, 0.02f) \
    X(nominal_signal_duration_s, 10.0f) \
    X(nominal_fix_duration_s, 30.0f) \
    X(min_detectable_drag_mps, 1.0f) \
    X(max_multipath_duration_s, 300.0f) \
    X(fault_bound_ratio, 1.25f) \
    X(velocity_scale, 1.0f) \
    X(velocity_time_constant_s, 40.0f) \
    X(min_velocity_gate_m, 22.0f) \
    X(velocity_gate_radii, 2.2f) \
    X(velocity_lag_s, 1.5f) \
    X(precise_velocity_lag_s, 0.5f) \
    X(hidden_manoeuvre_mps2, 1.5f) \
    X(min_speed_scale_error, 0.003f) \
    X(speed_scale_time_constant_s, 300.0f) \
    X(speed_scale_prior_m, 30.0f) \
    X(min_moving_speed_mps, 0.5f) \
    X(frozen_distance_m, 30.0f) \
    X(max_repeat_duration_s, 3.0f) \
    X(stored_fix_duration_s, 10.0f) \
    X(braking_rms_ratio, 4.0f) \
    X(static_mode_speed_mps, 1.3f) \
    X(max_hold_duration_s, 600.0f) \
    X(min_velocity_interval_s, 0.95f) \
    X(acceleration_scale, 1.0f) \
    X(acceleration_margin_ratio, 2.0f) \
    X(min_circle_speed_mps, 10.0f) \
    X(min_circle_speed_step_mps, 1.5f) \
    X(circle_speed_tolerance, 0.005f) \
    X(circle_arc_deg, 20.0f) \
    X(reference_accuracy_m, 10.0f) \
    X(reference_fix_radii, 1.8f) \
    X(survey_duration_s, 120.0f)

#define NW_RECEIVER_THRESHOLDS(X) \
    X(min_nominal_satellite_count, 5.0f) \
    X(height_time_constant_s, 1800.0f) \
    X(altitude_scale, 1.0f) \
    X(min_altitude_gate_m, 25.0f) \
    X(altitude_gate_radii, 4.0f) \
    X(altitude_conclusive_ratio, 3.0f) \
    X(max_clock_offset_s, 3.0f) \
    X(leap_second_window_s, 900.0f) \
    X(max_leap_seconds_s, 20.0f) \
    X(max_latency_s, 3.0f)

#define NW_INSTRUMENT_THRESHOLDS(X) \
    X(instrument_scale, 1.0f) \
    X(min_instrument_gate_m, 28.0f) \
    X(instrument_gate_mps, 0.45f) \
    X(max_boat_speed_mps, 15.0f) \
    X(wind_change_ratio, 0.15f) \
    X(min_calibration_error, 0.2f) \
    X(turn_deviation_ratio, 0.7f) \
    X(min_turn_change_mps, 0.3f) \
    X(instrument_gate_rms, 4.0f) \
    X(tide_change_mps2, 0.5f / 3600) \
    X(max_current_mps, 1.5f) \
    X(max_current_ratio, 0.3f) \
    X(min_log_speed_mps, 0.3f)

#define NW_SIGNAL_THRESHOLDS(X) \
    X(baseline_time_constant_s, 600.0f) \
    X(min_outdoor_cn0_dbhz, 33.0f) \
    X(low_loss_db, 12.0f) \
    X(low_duration_s, 3.0f) \
    X(acquisition_duration_s, 45.0f) \
    X(jamming_loss_db, 20.0f) \
    X(min_tracked_fraction, 0.6f) \
    X(nominal_loss_db, 7.0f) \
    X(nominal_spread_ratio, 1.7f) \
    X(min_natural_spread_db, 3.0f) \
    X(attenuation_fix_duration_s, 300.0f) \
    X(imbalance_db, 15.0f) \
    X(single_band_margin_db, 7.0f) \
    X(nominal_imbalance_db, 8.0f) \
    X(max_leading_band_loss_db, 10.0f) \
    X(min_band_satellite_count, 4.0f) \
    X(min_single_band_satellite_count, 6.0f) \
    X(gps_l1_residual_db, 1.9f) \
    X(other_residual_db, 1.2f) \
    X(residual_quantile_sigmas, 2.33f) \
    X(nominal_residual_ratio, 1.6f) \
    X(fading_residual_ratio, 0.45f) \
    X(fading_level_change_db, 4.0f) \
    X(max_fading_sample_count, 60.0f) \
    X(min_residual_satellite_count, 7.0f) \
    X(min_residual_cn0_dbhz, 27.0f) \
    X(high_cn0_dbhz, 49.7f) \
    X(high_cn0_spread_db, 2.0f) \
    X(noise_ratio, 2.0f) \
    X(degraded_noise_ratio, 1.25f) \
    X(degraded_agc_ratio, 1.4f) \
    X(degraded_sigma_ratio, 2.0f)

/* In the order of nw_vehicle. */
#define NW_VEHICLE_PROFILES { \
    {0, 350, 8, 0}, {0, 45, 8, 0}, {35, 45, 8, 120}, {25, 45, 3, 120}, {75, 90, 10, 0}, {75, 350, 30, 0}, \
    {400, 700, 60, 0}}
/* clang-format on */

#define NW_DECLARE_THRESHOLD(name, value) float name;
#define NW_DEFAULT_THRESHOLD(name, value) value,

/* A limit of 0 is no limit. */
typedef struct nw_vehicle_profile {
    float max_speed_mps, max_transport_speed_mps, max_acceleration_mps2, max_height_change_m;
} nw_vehicle_profile;

typedef struct nw_thresholds {
    NW_MOTION_THRESHOLDS(NW_DECLARE_THRESHOLD)
    nw_vehicle_profile vehicles[NW_AIRCRAFT + 1];
    NW_RECEIVER_THRESHOLDS(NW_DECLARE_THRESHOLD)
    NW_INSTRUMENT_THRESHOLDS(NW_DECLARE_THRESHOLD)
    NW_SIGNAL_THRESHOLDS(NW_DECLARE_THRESHOLD)
} nw_thresholds;

#define NW_DEFAULT_THRESHOLDS                                                                                \
    {NW_MOTION_THRESHOLDS(NW_DEFAULT_THRESHOLD) NW_VEHICLE_PROFILES,                                         \
     NW_RECEIVER_THRESHOLDS(NW_DEFAULT_THRESHOLD) NW_INSTRUMENT_THRESHOLDS(NW_DEFAULT_THRESHOLD)             \
         NW_SIGNAL_THRESHOLDS(NW_DEFAULT_THRESHOLD)}

#endif
