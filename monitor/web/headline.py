"""The live page's headline: the terminal view's headline, plus silence duration and link status."""

from ..outputs import formatting
from ..outputs.formatting import Headline
from ..records import EpochRecord, Trust
from .links import LinkStatus

_NO_DATA_TEXT = formatting.STATE_LABELS["no_data"][0].lower()


def build_page_headline(
    record: EpochRecord | None, silence_duration_s: float | None, links: LinkStatus
) -> Headline:
    """`silence_duration_s` is the time since the last receiver data, or `None` while data is arriving."""
    if record is None:
        headline = Headline("no_data", *formatting.STATE_LABELS["no_data"], "")
    else:
        headline = formatting.build_headline(record, silence_duration_s is not None)
    no_data_text = f"no data for {formatting.format_duration(int(silence_duration_s or 0))}"
    cause = links.explain_main_failure()
    if headline.state == "no_data":
        headline = headline._replace(title=no_data_text.capitalize(), detail=cause)
    elif headline.state == "trusted" and links.is_on_second_receiver:
        headline = headline._replace(title="On the second receiver", level="caution", detail=cause)
    elif headline.state == "trusted" and links.is_lost("main"):
        detail = f"the last fix was trusted, but {cause}"
        headline = headline._replace(title="Link lost", level="caution", detail=detail)
    elif headline.state == "trusted" and (second_cause := links.explain_second_failure()):
        headline = headline._replace(detail=f"{second_cause}, so the fix is not cross-checked")
    detail = headline.detail.replace(_NO_DATA_TEXT, f"{no_data_text}: {cause}") or _format_default_detail(
        headline.state, record
    )
    return headline._replace(detail=f"{detail[0].upper()}{detail[1:]}.")


def _format_default_detail(state: formatting.State, record: EpochRecord | None) -> str:
    """Return the detail text for a `state` with no other active state or trust reason."""
    if state == "trusted":
        return "nothing speaks against the fix"
    if state == "jammed":
        return "the fix holds for now, but expect to lose it"
    if record and record.drift:
        source = formatting.POSITION_SOURCE_TEXTS[record.trust.position_from or "coast"]
        return f"the position has come from {source} for {formatting.format_duration(record.drift.elapsed_s)}"
    return (
        "the receiver is working, but has no position yet"
        if state == "acquiring"
        else "check it by other means"
    )


def format_radius_basis(trust: Trust) -> str:
    if trust.verdict == "trusted":
        accuracy = trust.accuracy_from or "assumed"
        return formatting.ACCURACY_TEXTS[accuracy] + (
            ": this feed gives no accuracy" if accuracy == "assumed" else ""
        )
    if trust.position_from == "fix":
        return "holds whether or not the fix is real"
    return f"by {formatting.POSITION_SOURCE_TEXTS[trust.position_from]}" if trust.position_from else ""
