/* With a file of NMEA 0183, `example LOG` replays it and prints each change of verdict.
 *
 * Without one, a simulated boat motors north at 3 m/s. Its fix jumps 2 km for a minute, and later is lost for
 * three minutes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "navwatch.h"
#include "navwatch_coast_model.h"

enum { MAX_FIELD_COUNT = 20, DAY_MS = 86400000, REPORT_INTERVAL_MS = 60000, MAX_READING_AGE_MS = 3000 };
#define MAX_JITTER_MS 3000
#define KNOT_MPS 0.514444f

static nw_model model;
static nw_coast coast;

static void process_epoch(uint32_t time_ms, const nw_fix *fix)
{
    static const char *const modes[] = {"acquiring", "tracking", "coasting", "refusing", "doubting"};
    static const char *const reasons[] = {"jump",      "velocity",    "frozen",   "envelope",
                                          "reference", "instruments", "altitude", "time",
                                          "late",      "receiver",    "signals"};
    static nw_verdict last_verdict;
    static uint32_t last_ms;
    nw_position position;
    nw_trust trust;
    float seconds;
    nw_status status = nw_coast_step(&coast, time_ms, fix, &position);
    nw_coast_get_trust(&coast, &trust);
    int is_due =
        trust.verdict != last_verdict || time_ms / REPORT_INTERVAL_MS != last_ms / REPORT_INTERVAL_MS;
    last_verdict = trust.verdict;
    last_ms = time_ms;
    if (!is_due)
        return;
    printf("%3lu s: ", (unsigned long)time_ms / 1000);
    if (status == NW_OK && nw_coast_seconds_to_limit(&coast, 100.0f, &seconds) == NW_OK)
        printf("%s, within %.0f m of %.5f, %.5f; %.0f s to 100 m", modes[position.mode],
               (double)position.radius95_m, position.lat_e7 / 1e7, position.lon_e7 / 1e7, (double)seconds);
    else
        printf("no position");
    for (size_t i = 0; i < sizeof reasons / sizeof *reasons; i++)
        if (trust.reasons >> i & 1)
            printf("; %s", reasons[i]);
    printf("\n");
}

/* ---- Just enough NMEA for a replay. Firmware has a parser of its own. ---- */

/* Splits `line` in place. Returns 0 unless it holds a sentence with a valid checksum. */
static int split_sentence(char *line, const char **fields)
{
    char *start = strchr(line, '$'), *end = start ? strchr(start, '*') : NULL;
    long checksum = 0;
    size_t count = 0;
    if (!end || end - start < 6)
        return 0;
    fields[count++] = start + 3; /* after the talker */
    for (char *next = start + 1; next < end; next++) {
        checksum ^= *next;
        if (*next == ',' && count < MAX_FIELD_COUNT) {
            *next = '\0';
            fields[count++] = next + 1;
        }
    }
    *end = '\0';
    while (count < MAX_FIELD_COUNT)
        fields[count++] = "";
    return checksum == strtol(end + 1, NULL, 16);
}

static float parse_float(const char *field) { return *field ? strtof(field, NULL) : NAN; }

/* From degrees and minutes. A float would round a position to a metre, so this uses a double. */
static int32_t parse_angle_e7(const char *field, const char *hemisphere)
{
    double value = fmin(fabs(atof(field)), 20000), degrees = floor(value / 100);
    int32_t angle_e7 = (int32_t)lround(1e7 * (degrees + (value - 100 * degrees) / 60));
    return strpbrk(hemisphere, "SW") ? -angle_e7 : angle_e7;
}

static long parse_time_of_day_ms(const char *field)
{
    long hhmmss_ms = lround(1000 * fmin(fabs(atof(field)), 240000));
    return hhmmss_ms / 10000000 * 3600000 + hhmmss_ms / 100000 % 100 * 60000 + hhmmss_ms % 100000;
}

/* Each RMC is an epoch. The other sentences give it their latest values. */
static int replay_log(FILE *file)
{
    float hdop = NAN, altitude_m = NAN, heading_deg = NAN, log_speed_mps = NAN;
    uint32_t time_ms = 0, heading_ms = 0, log_ms = 0;
    long last_tod_ms = -1;
    char line[512];
    const char *fields[MAX_FIELD_COUNT];
    while (fgets(line, sizeof line, file)) {
        if (!split_sentence(line, fields))
            continue;
        if (!strcmp(fields[0], "GGA")) {
            hdop = parse_float(fields[8]);
            altitude_m = parse_float(fields[9]);
        } else if (!strcmp(fields[0], "HDT") || (!strcmp(fields[0], "HDG") && *fields[4])) {
            float variation_deg = fields[0][2] == 'G' ? parse_float(fields[4]) : 0.0f;
            heading_deg = parse_float(fields[1]) + (*fields[5] == 'W' ? -variation_deg : variation_deg);
            heading_ms = time_ms;
        } else if (!strcmp(fields[0], "VHW")) {
            log_speed_mps = KNOT_MPS * parse_float(fields[5]);
            log_ms = time_ms;
        } else if (!strcmp(fields[0], "RMC") && *fields[1]) {
            long tod_ms = parse_time_of_day_ms(fields[1]);
            long step_ms = last_tod_ms < 0 ? 0 : ((tod_ms - last_tod_ms) % DAY_MS + DAY_MS) % DAY_MS;
            /* A repeat, or a sentence that is slightly out of order, is no step of the clock. */
            if (tod_ms == last_tod_ms || step_ms >= DAY_MS - MAX_JITTER_MS)
                continue;
            last_tod_ms = tod_ms;
            if (step_ms > DAY_MS / 2) { /* the receiver's clock went back, and a board's own clock cannot */
                nw_coast_set_timing(&coast, (float)(step_ms - DAY_MS - 1000) / 1000, 0.0f);
                step_ms = 1000;
            }
            time_ms += (uint32_t)step_ms;
            nw_coast_instruments(&coast, time_ms - heading_ms <= MAX_READING_AGE_MS ? heading_deg : NAN,
                                 time_ms - log_ms <= MAX_READING_AGE_MS ? log_speed_mps : NAN);
            nw_coast_set_altitude(&coast, altitude_m);
            nw_fix fix = {parse_angle_e7(fields[3], fields[4]), parse_angle_e7(fields[5], fields[6]),
                          KNOT_MPS * parse_float(fields[7]), parse_float(fields[8]),
                          hdop > 0.0f ? 5.2f * hdop : NAN};
            process_epoch(time_ms, *fields[2] == 'A' && *fields[3] && *fields[12] != 'E' ? &fix : NULL);
        }
    }
    return last_tod_ms >= 0;
}

static void simulate_boat(void)
{
    for (int second = 1; second <= 600; second++) {
        /* The radius is NAN if the receiver does not give its accuracy. */
        nw_fix fix = {500000000 + 270 * second, -40000000, 3.0f, 0.0f, NAN};
        if (second > 240 && second <= 300)
            fix.lon_e7 += 280000;
        process_epoch(1000u * (uint32_t)second, second <= 420 ? &fix : NULL);
    }
}

int main(int argc, char **argv)
{
    if (nw_open_coast(&model, navwatch_coast_model.bytes, sizeof navwatch_coast_model.bytes) != NW_OK ||
        nw_coast_self_test(&model, &coast) != NW_OK ||
        nw_coast_start(&coast, &model, NW_ANY_VEHICLE) != NW_OK)
        return 1;
    if (argc < 2) {
        simulate_boat();
        return 0;
    }
    FILE *file = fopen(argv[1], "r");
    if (!file) {
        perror(argv[1]);
        return 2;
    }
    int has_epochs = replay_log(file);
    fclose(file);
    if (!has_epochs)
        fprintf(stderr, "%s has no RMC sentence with a time. Give uncompressed NMEA 0183.\n", argv[1]);
    return has_epochs ? 0 : 2;
}
