"""Turns OpenVINO's counters into a trace."""

from collections.abc import Sequence

from ...workers.protocol import Message
from ...workers.trace import RUN, Event, Run


def _totals_us(reading: Message) -> dict[str, int]:
    runs = reading.integer("runs")
    return {node.text("name"): node.integer("mean_us") * runs for node in reading.messages("node")}


def runs_of(readings: Sequence[Message]) -> list[Run]:
    """Returns one entry for each run, all of which show the mean of the later runs.

    OpenVINO counts only each node's mean since the start, in whole microseconds. The last reading
    from the first half of the runs is subtracted, which leaves out the warm-up.
    """
    if not readings:
        return []
    last, count = readings[-1], readings[-1].integer("runs")
    runs, total_ns, totals_us = count, last.integer("ns"), _totals_us(last)
    if early := [each for each in readings if each.integer("runs") <= count // 2]:
        runs, total_ns = count - early[-1].integer("runs"), total_ns - early[-1].integer("ns")
        early_us = _totals_us(early[-1])
        totals_us = {name: us - early_us.get(name, 0) for name, us in totals_us.items()}
    found, now = [], 0
    for _ in range(count):
        events, start = [], now
        for node in last.messages("node"):
            name = node.text("name")
            duration = max(round(totals_us[name] / runs), 0)
            facts = {"op_name": node.text("type"), "provider": "CPU"}
            facts["kernel"] = node.text("kernel")
            events.append(Event(f"{name}_kernel_time", "X", 0, 0, "Node", now, duration, facts))
            now += duration
        now = max(now, start + round(total_ns / runs / 1000))
        found.append([*events, Event(RUN, "X", 0, 0, "Session", start, now - start)])
    return found
