import unittest

from shop.order import Order


def total(price, quantity, coupon=""):
    order = Order(coupon)
    order.add(price, quantity)
    return order.total()


class OrderTest(unittest.TestCase):
    def test_small_order_pays_shipping(self):
        self.assertEqual(total(1200, 2), 2895)

    def test_free_shipping(self):
        self.assertEqual(total(2500, 2), 5000)

    def test_coupon(self):
        self.assertEqual(total(4000, 2, "welcome"), 7200)
