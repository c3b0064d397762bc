import unittest

from accesslog.parse import Hit
from accesslog.report import busiest_client, top_pages


class MoreTest(unittest.TestCase):
    def test_no_hits(self):
        self.assertEqual(top_pages([]), [])
        self.assertIsNone(busiest_client([]))

    def test_three_pages_by_default(self):
        hits = [Hit(page, "GET", f"/{page}#top", 200) for page in "abbccccddd"]
        self.assertEqual(top_pages(hits), [("/c", 4), ("/d", 3), ("/b", 2)])
        self.assertEqual(busiest_client(hits), "c")
