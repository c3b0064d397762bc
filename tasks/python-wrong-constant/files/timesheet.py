from durations import SECONDS_PER_HOUR, format_duration, parse_duration


class Timesheet:
    def __init__(self):
        self.seconds = {}

    def log(self, project, duration):
        self.seconds[project] = self.seconds.get(project, 0) + parse_duration(duration)

    def total(self, project):
        return format_duration(self.seconds.get(project, 0))

    def fee(self, project, hourly_rate):
        return round(self.seconds.get(project, 0) / SECONDS_PER_HOUR * hourly_rate, 2)
