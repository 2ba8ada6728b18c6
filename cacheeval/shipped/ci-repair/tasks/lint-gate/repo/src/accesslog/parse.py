"""Reads lines such as: 192.0.2.7 [10:04:31] "GET /cart?id=3" 200 5120 0.042"""


class Entry:
    def __init__(self, client, second, method, path, status, size, elapsed):
        self.client = client
        self.second = second
        self.method = method
        self.path = path
        self.status = status
        self.size = size
        self.elapsed = elapsed


def parse_clock(text):
    hours, minutes, seconds = map(int, text.strip("[]").split(":"))
    return hours * 3600 + minutes * 60 + seconds


def parse_line(line):
    """The query is dropped: it may hold personal data, and it would split one page's figures."""
    before, request, after = line.split('"')
    client, clock = before.split()
    method, target = request.split()
    status, size, elapsed = after.split()
    path = target.partition("?")[0]
    sent = 0 if size == "-" else int(size)
    return Entry(client, parse_clock(clock), method, path, int(status), sent, float(elapsed))


def parse_lines(lines):
    """The entries, and the numbers of the lines that could not be read."""
    entries, unreadable = [], []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entries.append(parse_line(line))
        except:
            unreadable.append(number)
    return entries, unreadable
