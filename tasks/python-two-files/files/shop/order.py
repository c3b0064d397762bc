from dataclasses import dataclass, field

from shop.discounts import apply_coupon
from shop.shipping import shipping_fee


@dataclass
class Order:
    coupon: str = ""
    lines: list = field(default_factory=list)

    def add(self, price, quantity=1):
        self.lines.append((price, quantity))

    def subtotal(self):
        return sum(price * quantity for price, quantity in self.lines)

    def total(self):
        goods = apply_coupon(self.subtotal(), self.coupon)
        return goods + shipping_fee(goods)
