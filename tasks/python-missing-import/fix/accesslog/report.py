from collections import Counter
from urllib.parse import urlsplit


def error_rate(hits):
    """The share of hits that ended in a server error."""
    if not hits:
        return 0.0
    return sum(hit.status >= 500 for hit in hits) / len(hits)


def top_pages(hits, limit=3):
    """The most requested pages with their counts, whatever their query strings."""
    pages = Counter(urlsplit(hit.path).path for hit in hits)
    return pages.most_common(limit)


def busiest_client(hits):
    """The client with the most hits, or None if there are none."""
    clients = Counter(hit.client for hit in hits)
    return max(clients, key=clients.get, default=None)
