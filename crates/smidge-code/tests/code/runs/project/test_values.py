import pytest

import cart


@pytest.mark.parametrize("prices, expected", [([1, 2], 3), ([], 0)])
def test_total(prices, expected):
    assert cart.total(prices) == expected
