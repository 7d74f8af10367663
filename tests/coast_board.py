"""The `coast` runtime's public C calls, built for this machine."""

import ctypes
from math import nan

from tests.onboard_support import load_native_library

ACQUIRING, TRACKING, COASTING, REFUSING, DOUBTING = range(5)
OK, DAMAGED, WRONG_KIND, BAD_INPUT, OUTSIDE_ENVELOPE = 0, 1, 4, 5, 6
_STATE_BYTES = 8192


class Fix(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("lat_e7", "lon_e7")),
        *((name, ctypes.c_float) for name in ("speed_mps", "course_deg", "radius95_m")),
    )


class Position(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("mode", "lat_e7", "lon_e7")),
        ("radius95_m", ctypes.c_float),
    )
    lat_deg = property(lambda self: self.lat_e7 / 1e7)
    lon_deg = property(lambda self: self.lon_e7 / 1e7)


class Trust(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint32) for name in ("verdict", "reasons", "cleared_by", "revision"))


def _none_to_nan(value):
    return nan if value is None else value


class CoastBoard:
    def __init__(self, model, vehicle=0):
        self.library, self.status = load_native_library(), OK
        self._file = ctypes.create_string_buffer(model)
        self._model, self._state = (ctypes.create_string_buffer(_STATE_BYTES) for _ in range(2))
        assert self.library.nw_open_coast(self._model, self._file, ctypes.c_size_t(len(model))) == OK
        assert self.library.nw_coast_start(self._state, self._model, vehicle) == OK

    def run_self_test(self):
        return self.library.nw_coast_self_test(self._model, ctypes.create_string_buffer(_STATE_BYTES))

    def set_instruments(self, heading_deg, speed_mps):
        return self.library.nw_coast_instruments(
            self._state, *map(ctypes.c_float, map(_none_to_nan, (heading_deg, speed_mps)))
        )

    def set_reference(self, t_s, lat_deg, lon_deg):
        time_ms = ctypes.c_uint32(round(1000 * t_s))
        return self.library.nw_coast_set_reference(
            self._state, time_ms, round(1e7 * lat_deg), round(1e7 * lon_deg)
        )

    def set_clock_step(self, step_s):
        return self.library.nw_coast_set_timing(self._state, ctypes.c_float(step_s), ctypes.c_float(0.0))

    def process_epoch(self, t_s, fix=None):
        """`fix` is the latitude, longitude, speed, course and radius."""
        fix_pointer = fix and ctypes.byref(
            Fix(round(fix[0] * 1e7), round(fix[1] * 1e7), *map(_none_to_nan, fix[2:]))
        )
        position, time_ms = Position(), ctypes.c_uint32(round(1000 * t_s))
        self.status = self.library.nw_coast_step(self._state, time_ms, fix_pointer, ctypes.byref(position))
        return position

    def compute_seconds_to_limit(self, limit_m):
        seconds = ctypes.c_float()
        self.status = self.library.nw_coast_seconds_to_limit(
            self._state, ctypes.c_float(limit_m), ctypes.byref(seconds)
        )
        return seconds.value

    def accept_next_fix(self):
        self.library.nw_coast_accept(self._state)

    def get_trust(self):
        self.library.nw_coast_get_trust(self._state, ctypes.byref(trust := Trust()))
        return trust

    def save_state(self):
        size, self.library.nw_coast_save.restype = ctypes.c_size_t(), ctypes.c_void_p
        return ctypes.string_at(self.library.nw_coast_save(self._state, ctypes.byref(size)), size.value)

    def restore_state(self, saved, t_s, elapsed_s):
        times = ctypes.c_uint32(round(1000 * t_s)), ctypes.c_float(elapsed_s)
        return self.library.nw_coast_restore(
            self._state, ctypes.create_string_buffer(saved), ctypes.c_size_t(len(saved)), *times
        )
