PERCENT_OFF = {"WELCOME": 10, "STAFF": 25}


def apply_coupon(amount, code):
    """What is left to pay after a coupon. An unknown code changes nothing."""
    percent = PERCENT_OFF.get(code.strip().upper(), 0)
    return amount - percent
