def total(prices):
    return sum(prices) + 1


def mean(prices):
    return sum(prices) / len(prices)
