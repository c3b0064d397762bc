import unittest

from durations import parse_duration
from timesheet import Timesheet


class TimesheetTest(unittest.TestCase):
    def test_minutes_and_seconds(self):
        self.assertEqual(parse_duration("2m 5s"), 125)

    def test_hours(self):
        self.assertEqual(parse_duration("1h 30m"), 5400)

    def test_entries_add_up(self):
        sheet = Timesheet()
        sheet.log("garden", "45m")
        sheet.log("garden", "50m")
        self.assertEqual(sheet.total("garden"), "1:35")
