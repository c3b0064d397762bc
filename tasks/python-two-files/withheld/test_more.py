import unittest

from shop.discounts import apply_coupon
from shop.order import Order
from shop.shipping import shipping_fee


class MoreTest(unittest.TestCase):
    def test_coupons(self):
        self.assertEqual(apply_coupon(2000, " staff "), 1500)
        self.assertEqual(apply_coupon(2000, "EXPIRED"), 2000)

    def test_shipping(self):
        self.assertEqual([shipping_fee(n) for n in (1, 4999, 5000, 5001)], [495, 495, 0, 0])

    def test_empty_order(self):
        self.assertEqual(Order("WELCOME").total(), 0)
