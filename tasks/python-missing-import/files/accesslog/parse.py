import re
from dataclasses import dataclass

LINE = re.compile(r'(\S+) "(\w+) (\S+)" (\d{3})')


@dataclass(frozen=True)
class Hit:
    client: str
    method: str
    path: str
    status: int


def parse(text):
    """The hits in a log. Lines of any other form are skipped."""
    hits = []
    for line in text.splitlines():
        match = LINE.fullmatch(line.strip())
        if match:
            client, method, path, status = match.groups()
            hits.append(Hit(client, method, path, int(status)))
    return hits
