"""The baseline for comparison: parses with pynmea2 the fields that navwatch reads, and discards them."""

import sys

import pynmea2


def extract_fields(sentence: pynmea2.NMEASentence) -> object:
    if isinstance(sentence, pynmea2.GGA):
        return (
            sentence.timestamp, sentence.latitude, sentence.longitude, sentence.gps_qual,
            int(sentence.num_sats or 0), float(sentence.horizontal_dil or 0), sentence.altitude,
        )  # fmt: skip
    if isinstance(sentence, pynmea2.RMC):
        return (
            sentence.timestamp,
            sentence.datestamp,
            sentence.status,
            sentence.spd_over_grnd,
            sentence.true_course,
        )
    if isinstance(sentence, pynmea2.GSA | pynmea2.GSV):
        return [float(text) for text in sentence.data[2:] if text]
    return None


if __name__ == "__main__":
    with open(sys.argv[1], encoding="latin-1") as log:
        for line in log:
            try:
                extract_fields(pynmea2.parse(line, check=True))
            except ValueError:
                continue
