"""An --on-alarm command that takes ArduPilot off GNSS while navwatch doubts the fix.

Usage: python select_ekf_source.py CONNECTION [SYSTEM_ID], with the event on standard input.
CONNECTION is pymavlink's, such as udpout:127.0.0.1:14552.
"""

import json
import sys

from pymavlink import mavutil

SOURCE_SET_BY_EVENT = {"alarm_raised": 2, "alarm_cleared": 1}  # EK3_SRC2_* and EK3_SRC1_*
MAV_CMD_SET_EKF_SOURCE_SET = 42007
AUTOPILOT_COMPONENT_ID = 1
SCRIPT_COMPONENT_ID = 192  # navwatch itself is 191
ATTEMPT_COUNT = 3

event = json.load(sys.stdin)
if event["alarm"] != "fix_doubted":
    sys.exit()
system_id = int(sys.argv[2]) if len(sys.argv) > 2 else 1
source_set = SOURCE_SET_BY_EVENT[event["event"]]
link = mavutil.mavlink_connection(sys.argv[1], source_system=system_id, source_component=SCRIPT_COMPONENT_ID)
for attempt in range(ATTEMPT_COUNT):
    link.mav.command_long_send(
        system_id, AUTOPILOT_COMPONENT_ID, MAV_CMD_SET_EKF_SOURCE_SET, attempt, source_set, 0, 0, 0, 0, 0, 0
    )
    condition = f"COMMAND_ACK.command == {MAV_CMD_SET_EKF_SOURCE_SET}"
    if reply := link.recv_match(condition, "COMMAND_ACK", blocking=True, timeout=1):
        is_accepted = reply.result == mavutil.mavlink.MAV_RESULT_ACCEPTED
        sys.exit(
            None if is_accepted else f"The autopilot refused source set {source_set}: result {reply.result}"
        )
sys.exit("The autopilot did not answer.")
