"""The simulator, which generates the receiver's and the instruments' sentences from a scenario."""

from .feed import ScenarioFeed, load_scenario_feed

__all__ = ["ScenarioFeed", "load_scenario_feed"]
