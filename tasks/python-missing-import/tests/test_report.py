import unittest

from accesslog.parse import parse
from accesslog.report import busiest_client, error_rate, top_pages

LOG = """
10.0.0.1 "GET /search?q=tea" 200
10.0.0.2 "GET /" 200
server restarted
10.0.0.2 "GET /search?q=milk" 503
10.0.0.2 "POST /basket" 302
"""


class ReportTest(unittest.TestCase):
    def test_error_rate(self):
        self.assertEqual(error_rate(parse(LOG)), 0.25)

    def test_top_pages(self):
        self.assertEqual(top_pages(parse(LOG), limit=1), [("/search", 2)])

    def test_busiest_client(self):
        self.assertEqual(busiest_client(parse(LOG)), "10.0.0.2")
