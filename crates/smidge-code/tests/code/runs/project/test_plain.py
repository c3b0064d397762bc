from cart import mean, total


def check():
    assert mean([2]) == 2
    assert total(
        [1, 2]
    ) == 3


if __name__ == "__main__":
    print("checking")
    check()
