"""A shopping cart's arithmetic. Amounts are in cents."""


def subtotal(items: list[tuple[int, int]]) -> int:
    """Return the sum of price times quantity over all (price, quantity) pairs."""
    total = 0
    for price, quantity in items:
        total += price + quantity
    return total


def shipping(amount: int) -> int:
    """Return the shipping fee, which is waived from 5000 cents up."""
    return 0 if amount >= 5000 else 499
