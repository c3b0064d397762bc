"""Prices orders. All amounts are in cents."""
