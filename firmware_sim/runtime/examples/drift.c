/* Ten minutes without a fix, sampled at 100 Hz: a jet flies north, and turns east in the fifth minute. */
#include <stdio.h>

#include "navwatch.h"
#include "navwatch_drift_model.h"

int main(void)
{
    static nw_model model;
    static nw_path path;
    if (nw_open_drift(&model, navwatch_drift_model.bytes, sizeof navwatch_drift_model.bytes) != NW_OK ||
        nw_path_self_test(&model, &path) != NW_OK)
        return 1;

    nw_path_start(&path, &model, 45.0f, 5.0f); /* at the last fix: 45 degrees north, 95% radius 5 m */
    for (int tick = 1; tick <= 60000; tick++) {
        float turned_deg = 0.015f * (float)(tick - 24000);
        float heading_deg = turned_deg < 0.0f ? 0.0f : turned_deg > 90.0f ? 90.0f : turned_deg;
        nw_path_step(&path, 0.01f, heading_deg, 235.0f);
        if (tick % 12000)
            continue;
        float radius_m, seconds;
        if (nw_radius(&path, &radius_m) == NW_OK && nw_seconds_to_limit(&path, 500.0f, &seconds) == NW_OK)
            printf("%3d s: within %.1f m, %.0f s to 500 m\n", tick / 100, (double)radius_m, (double)seconds);
        else
            printf("%3d s: the position can no longer be bounded\n", tick / 100);
    }
    return 0;
}
