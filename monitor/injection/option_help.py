"""The help of `--outage` and `--fault`, which a command imports without the rest of this package."""

OUTAGE_HELP = (
    "lose the fix from t_s = START for SECONDS, or to the end with START+end; repeatable. KIND: no_fix (the "
    "default; the sky is still listed), no_signal, blocked[=FROM-TO] (azimuths), dead_reckoning or silence"
)
FAULT_HELP = (
    "falsify the feed from t_s = START for SECONDS, or to the end with START+end; repeatable. KIND: "
    "jump=METRES, jump_to=LAT,LON, drag=MPS, slide=MPS, freeze, circle, altitude=METRES, meacon=SECONDS, "
    "clock=SECONDS, clock_drift=RATIO, jam[=DB], delay=SECONDS or corrupt=SHARE. After a value: ,bearing=DEG "
    ",ramp=SECONDS and, for jam, ,band=NAME (such as L1, Galileo or GPS_L5)"
)
