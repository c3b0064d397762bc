"""Durations as people write them, such as "1h 30m"."""

import re

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 360

UNITS = {"h": SECONDS_PER_HOUR, "m": SECONDS_PER_MINUTE, "s": 1}


def parse_duration(text):
    """The number of seconds in a duration."""
    parts = re.findall(r"(\d+)\s*([hms])", text.lower())
    if not parts:
        raise ValueError(f"not a duration: {text!r}")
    return sum(int(count) * UNITS[unit] for count, unit in parts)


def format_duration(seconds):
    """A duration as H:MM, rounded down to the minute."""
    hours, rest = divmod(seconds, SECONDS_PER_HOUR)
    return f"{hours}:{rest // SECONDS_PER_MINUTE:02}"
