import unittest

from durations import format_duration, parse_duration
from timesheet import Timesheet


class MoreTest(unittest.TestCase):
    def test_fee(self):
        sheet = Timesheet()
        sheet.log("roof", "2h 15m")
        self.assertEqual(sheet.fee("roof", 40), 90)

    def test_long_durations(self):
        self.assertEqual(parse_duration("26H"), 93600)
        self.assertEqual(format_duration(93659), "26:00")
