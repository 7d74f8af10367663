"""Field indices in a sentence that has been split at its commas. The address is field 0.

A latitude or longitude is followed by its hemisphere, and a variation or deviation by E or W.
"""

from typing import Final

GGA_TIME: Final = 1
GGA_LAT: Final = 2
GGA_QUALITY: Final = 6
GGA_USED_COUNT: Final = 7
GGA_HDOP: Final = 8
GGA_ALTITUDE: Final = 9

RMC_TIME: Final = 1
RMC_STATUS: Final = 2
RMC_LAT: Final = 3
RMC_KNOTS: Final = 7
RMC_COURSE: Final = 8
RMC_DATE: Final = 9
RMC_VARIATION: Final = 10
RMC_MODE: Final = 12
RMC_NAV_STATUS: Final = 13

GNS_TIME: Final = 1
GNS_LAT: Final = 2
GNS_MODES: Final = 6
GNS_USED_COUNT: Final = 7
GNS_ALTITUDE: Final = 9
GNS_NAV_STATUS: Final = 13

GLL_LAT: Final = 1
GLL_LON: Final = 3
GLL_TIME: Final = 5
GLL_STATUS: Final = 6
GLL_MODE: Final = 7

VTG_COURSE: Final = 1
VTG_MAGNETIC_COURSE: Final = 3
VTG_KNOTS: Final = 5
VTG_KMH: Final = 7
VTG_MODE: Final = 9
OLD_VTG_KNOTS: Final = 3  # The old form has four numbers and no unit letters.

GSA_MODE: Final = 2
GSA_FIRST_USED: Final = 3
GSA_SYSTEM_ID: Final = 18  # In the standard layout. Some receivers send more or fewer than 12 satellites.

GSV_PARTS: Final = 1
GSV_PART: Final = 2
GSV_COUNT: Final = 3
GSV_FIRST_SATELLITE: Final = 4  # Then groups of four: number, elevation, azimuth and C/N0.
GSV_FIRST_SNR: Final = 7

GST_TIME: Final = 1
GST_MAJOR: Final = 3
GST_LAT_SIGMA: Final = 6
GST_LON_SIGMA: Final = 7

GBS_TIME: Final = 1
GBS_LAT_ERROR: Final = 2
GBS_FAILED_SATELLITE: Final = 5

ZDA_TIME: Final = 1
ZDA_DAY: Final = 2
ZDA_YEAR: Final = 4

# By sentence type, for the sentences that report a fix.
TIME_FIELD: Final = {"GGA": GGA_TIME, "RMC": RMC_TIME, "GNS": GNS_TIME, "GLL": GLL_TIME}
LAT_FIELD: Final = {"GGA": GGA_LAT, "RMC": RMC_LAT, "GNS": GNS_LAT, "GLL": GLL_LAT}
