"""The offset of the fix from the corrected position: the reported motion without its jumps and slides."""

from math import hypot, inf
from typing import Final

from navwatch.models.earth import compute_distance_m, compute_offset_m, move_position
from navwatch.models.vector import (
    compute_magnitude,
    to_complex,
)

from ..parameters import Parameters
from .detectors.base import TestResult
from .increment import PositionIncrement
from .reference_track import ReferenceOffset

MERIDIAN_CONVERGENCE_SCALE_M: Final = 2e6
"""Meridian convergence adds `peak_m` divided by this to the error for each metre travelled."""
MAX_REMAINING_FRACTION: Final = 0.5
"""An offset has not reversed while more than this fraction of its peak remains."""
SLIDE_REVERSAL_NOMINAL_RATIO: Final = 1.75
SLIDE_REVERSAL_RATIO_TOLERANCE: Final = 1.25
GAP_RATIO_OUTSIDE_BOUND: Final = 3.0
GAP_RATIO_INSIDE_BOUND: Final = 10.0
"""An offset reversed in a gap if the corrected position is this many times further from the reference track
than the fix is. The ratio depends on whether the corrected position is inside that track's bound."""


class OffsetTrack:
    """Holds the corrected position, which continues from the last position before the offset.

    Two positions are compared, never two vectors, so offsets of any size cancel on the ellipsoid.
    """

    def __init__(self, parameters: Parameters, lat_deg: float, lon_deg: float, start_s: float) -> None:
        self._parameters = parameters
        self.lat_deg, self.lon_deg, self.start_s = lat_deg, lon_deg, start_s
        self.peak_m = self.path_length_m = 0.0
        self.jump_count = 0
        """The fault that opened the offset counts as the first."""
        self.slide_m = 0.0
        """The part of the offset that was measured as a slide, which misses its start and any gaps."""
        self.noise_m = self.gap_error_m = 0.0
        """The error of the corrected position: from the increments that were measured, and from gaps."""
        self.independent_speed_mps = 0.0
        """Above 0 if the velocity changed at a jump, so that the reported motion is false too."""
        self._last_jump_m = 0.0
        self.benign_offset_m = 0.0
        """The largest offset that has a benign explanation."""
        self.is_conclusive = self.is_reversed = False
        self.follows_stored_position = False
        """The position before the offset was held at rest, or can be the one stored at power-off."""
        self.is_ambiguous = False
        """The reported track can be the true one, since the reference track was never confirmed."""

    def measure_offset_m(self, step: PositionIncrement) -> complex:
        north_m, east_m = compute_offset_m(self.lat_deg, self.lon_deg, step.lat_deg, step.lon_deg)
        return complex(north_m, east_m)

    def can_still_reverse(self, step: PositionIncrement) -> bool:
        """Whether it is too soon to conclude that the offset is benign and will not reverse."""
        parameters, age_s = self._parameters, step.t_s - self.start_s
        if age_s >= parameters.max_multipath_duration_s or self.follows_stored_position:
            return False
        return age_s * parameters.min_detectable_drag_mps < abs(self.measure_offset_m(step))

    def compute_error_m(self) -> float:
        """The 95% error of the corrected position. `gap_error_m` is a gate, which is several such errors."""
        gap_m = self.gap_error_m / self._parameters.reference_gate_radii
        return self._compute_tolerance_m() + gap_m

    def add_increment(
        self, step: PositionIncrement, failures: list[TestResult], reference: ReferenceOffset
    ) -> None:
        """`failures` are this fix's failed tests of the offset domain."""
        displacement_m = to_complex(step.displacement_m)
        self.jump_count += step.is_jump or step.is_reacquisition or not self.jump_count
        if step.is_jump:
            self._last_jump_m = compute_magnitude(step.jump_m)
        for result in failures:
            displacement_m -= result.offset_m
            if result.benign_offset_m < inf:
                self.benign_offset_m = max(self.benign_offset_m, result.benign_offset_m)
            if step.is_continuous:
                self.noise_m = max(self.noise_m, result.threshold)
                self.slide_m += abs(result.offset_m)
        if step.is_reacquisition:
            self._restart_from_reference(step, reference, failures[0].offset_m)
        else:
            self.lat_deg, self.lon_deg = move_position(
                self.lat_deg, self.lon_deg, displacement_m.real, displacement_m.imag
            )
            self.path_length_m += compute_magnitude(step.expected_m)
        if step.is_gap:
            self.gap_error_m += min(step.gate_m, reference.gate_m)
        elif step.is_break or step.follows_jump:  # Without a reported velocity, its change shows a step late.
            noise_mps = self._parameters.max_independent_motion_noise_mps * max(step.duration_s, 1.0)
            self.independent_speed_mps = max(
                self.independent_speed_mps, compute_magnitude(step.velocity_change_mps) - noise_mps
            )
            self.noise_m = hypot(self.noise_m, step.gate_m if step.is_break else 0.0)
        if step.is_gap and not step.is_reacquisition:
            self._update_reversal_after_gap(step, reference)
        elif failures or (step.follows_jump and not self.is_reversed):
            self._update_reversal(step, reference)
        if not self.is_reversed and any(result.benign_offset_m < inf for result in failures):
            self.is_conclusive |= abs(self.measure_offset_m(step)) > self.benign_offset_m

    def _restart_from_reference(
        self, step: PositionIncrement, reference: ReferenceOffset, to_fix_m: complex
    ) -> None:
        """`to_fix_m` is from the reference that the test used, which can be an inertial unit's position."""
        shift_m = reference.offset_m - to_fix_m
        self.lat_deg, self.lon_deg = move_position(
            reference.lat_deg, reference.lon_deg, shift_m.real, shift_m.imag
        )
        self.gap_error_m = reference.gate_m

    def _update_reversal_after_gap(self, step: PositionIncrement, reference: ReferenceOffset) -> None:
        """After an offset ends in a gap, the fix is on the reference track and the corrected one is not."""
        if step.is_break:  # The corrected position did not follow the jump, so put it where that would lead.
            self.is_reversed = (
                reference.is_within_gate and reference.distance_m < MAX_REMAINING_FRACTION * self.peak_m
            )
            self._restart_from_reference(step, reference, reference.offset_m)
            self._update_peak(reference.distance_m)
            return
        corrected_m = compute_distance_m(reference.lat_deg, reference.lon_deg, self.lat_deg, self.lon_deg)
        ratio = GAP_RATIO_OUTSIDE_BOUND if corrected_m > reference.bound_m else GAP_RATIO_INSIDE_BOUND
        self.is_reversed |= reference.is_within_gate and ratio * reference.distance_m < corrected_m

    def _update_reversal(self, step: PositionIncrement, reference: ReferenceOffset) -> None:
        remaining_m = abs(self.measure_offset_m(step))
        tolerance_m = self._compute_tolerance_m()
        if reference.is_within_gate:
            tolerance_m += self.gap_error_m
        tolerance_m = min(tolerance_m, MAX_REMAINING_FRACTION * self.peak_m)
        is_return = (
            step.is_jump or step.follows_jump
        ) and self._last_jump_m > MAX_REMAINING_FRACTION * self.peak_m
        if reference.is_within_gate and self.jump_count > 1 and is_return:
            tolerance_m += 2 * self.independent_speed_mps * (step.t_s - self.start_s)
        self.is_reversed = remaining_m < tolerance_m or (
            reference.is_within_gate and self._undoes_slide(step)
        )
        self._update_peak(remaining_m)

    def _compute_tolerance_m(self) -> float:
        drift_ratio = self._parameters.offset_drift_ratio + self.peak_m / MERIDIAN_CONVERGENCE_SCALE_M
        return self.noise_m + drift_ratio * self.path_length_m

    def _undoes_slide(self, step: PositionIncrement) -> bool:
        """Whether a jump leads back along a slide, by between a half and three times its measured length."""
        if not step.is_break or self.slide_m < MAX_REMAINING_FRACTION * self.peak_m:
            return False
        jump_m = to_complex(step.jump_m)
        slide_m = self.measure_offset_m(step) - jump_m
        return abs(jump_m + SLIDE_REVERSAL_NOMINAL_RATIO * slide_m) < SLIDE_REVERSAL_RATIO_TOLERANCE * abs(
            slide_m
        )

    def _update_peak(self, size_m: float) -> None:
        if not self.is_reversed:
            self.peak_m = max(self.peak_m, size_m)
