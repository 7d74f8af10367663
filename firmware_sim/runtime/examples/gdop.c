/* Five minutes with a fix, and two without. In the outage the lowest satellite loses its signal. */
#include <stdio.h>

#include "navwatch.h"
#include "navwatch_gdop_model.h"

int main(void)
{
    static nw_model model;
    static nw_sky sky;
    if (nw_open_gdop(&model, navwatch_gdop_model.bytes, sizeof navwatch_gdop_model.bytes) != NW_OK ||
        nw_sky_self_test(&model, &sky) != NW_OK)
        return 1;

    /* Each has its id (1000 + the PRN, for GPS), whether it is used, azimuth, elevation and C/N0. */
    static nw_satellite listed[] = {{1002, 1, 10, 80, 47},  {1005, 1, 60, 30, 42},  {1012, 1, 170, 25, 41},
                                    {1017, 1, 250, 35, 44}, {1021, 1, 210, 55, 46}, {1029, 1, 320, 15, 38}};
    const size_t count = sizeof listed / sizeof *listed;

    nw_sky_start(&sky, &model);
    for (int second = 1; second <= 420; second++) {
        for (size_t i = 0; i < count; i++)
            listed[i].used = second <= 300;
        if (second == 370)
            listed[count - 1].snr_dbhz = 0;
        nw_forecast forecast;
        nw_status status = nw_sky_step(&sky, 1.0f, listed, count, &forecast);
        if (second >= 300 && second % 60 == 0 && status == NW_OK)
            printf("%3d s: GDOP %.2f, from %.2f to %.2f\n", second, (double)forecast.gdop, (double)forecast.low,
                   (double)forecast.high);
    }
    return 0;
}
