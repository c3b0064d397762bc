from cart import discount  # noqa: F401
