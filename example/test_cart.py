import unittest

from cart import shipping, subtotal


class CartTest(unittest.TestCase):
    def test_subtotal(self):
        self.assertEqual(subtotal([(250, 2), (100, 3)]), 800)

    def test_subtotal_of_nothing(self):
        self.assertEqual(subtotal([]), 0)

    def test_shipping(self):
        self.assertEqual(shipping(4999), 499)
        self.assertEqual(shipping(5000), 0)
