"""Handlers for the signals that stop a command, and for SIGUSR1, which accepts the fix."""

import signal
from collections.abc import Callable


def get_stop_signals() -> list[int]:
    """Return SIGINT, SIGTERM, and SIGHUP unless it is ignored, as under `nohup`."""
    signal_numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal_numbers.append(signal.SIGHUP)
    return signal_numbers


def install_stop_handler(stop: Callable[[], None]) -> None:
    """The first signal calls `stop` for a graceful shutdown. A second SIGINT or SIGTERM aborts at once.

    A closing terminal sends SIGHUP twice, so a repeated SIGHUP never aborts.
    """

    def handle_signal(signal_number: int, frame: object) -> None:
        for escalating_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(escalating_signal, signal.default_int_handler)
        stop()

    for signal_number in get_stop_signals():
        signal.signal(signal_number, handle_signal)


def install_accept_handler(accept: Callable[[], None]) -> None:
    if hasattr(signal, "SIGUSR1"):
        signal.signal(signal.SIGUSR1, lambda _number, _frame: accept())
