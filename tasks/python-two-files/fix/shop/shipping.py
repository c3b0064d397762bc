FLAT_FEE = 495
FREE_FROM = 5000


def shipping_fee(amount):
    """Orders worth FREE_FROM or more ship free, and so do empty ones."""
    if amount == 0 or amount >= FREE_FROM:
        return 0
    return FLAT_FEE
