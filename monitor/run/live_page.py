"""The connection of the live page to a run."""

from pathlib import Path

from navwatch.config.reading import read_token
from navwatch.config.settings import Settings

from ..links.address import parse_address
from ..links.arrival import SECONDARY_ROLES, Role
from ..web.links import InputCounts, LinkStatus
from ..web.live import LiveState
from ..web.server import LivePageServer
from .session import Session


def start_live_page(session: Session, settings: Settings) -> LivePageServer:
    feed, monitor = session.pipeline.feed, session.pipeline.monitor

    def get_input_counts() -> InputCounts:
        statistics = feed.decoder.reader.statistics
        return InputCounts(feed.main_byte_count, statistics.line_count - statistics.rejected_counts.total())

    sources: dict[Role, str] = {"main": session.source.text}
    sources |= {
        role: parse_address(text).text for role in SECONDARY_ROLES if (text := getattr(settings, role))
    }
    state = LiveState(
        session.limit_m, LinkStatus(sources, get_input_counts), session.simulated, settings.name
    )
    session.on_gap = lambda t_s: state.show_gap(t_s, *monitor.preview_silence(t_s))
    token = read_token(Path(settings.operator_token_file)) if settings.operator_token_file else None
    return LivePageServer(str(settings.serve), state, settings.allow_hosts, token, session.accept_fix)
