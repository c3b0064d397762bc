"""Reads a web server's access log, and reports on it."""
