import unittest

import cart


class CartTest(unittest.TestCase):
    def test_adds(self):
        self.assertEqual(cart.total([1, 2]), 3)

    def test_empty(self):
        self.assertEqual(cart.mean([]), 0)

    def test_mean(self):
        self.assertEqual(cart.mean([2]), 2)

    @unittest.skip("later")
    def test_tax(self):
        pass
