from accesslog.filters import between, without_paths
from accesslog.parse import parse_lines
from accesslog.summary import busiest_minute, error_rate, percentile, slowest_paths

LINES = [
    '192.0.2.7 [10:04:31] "GET /cart?id=3" 200 5120 0.042',
    '192.0.2.9 [10:04:40] "POST /pay" 502 - 3.100',
    "",
    '192.0.2.9 [10:05:02] "GET /hea',
    '192.0.2.1 [23:59:58] "GET /health" 200 2 0.001',
    '192.0.2.7 [00:00:04] "GET /old" 404 310 0.007',
]
ENTRIES, UNREADABLE = parse_lines(LINES)


def test_a_cut_line_is_reported_by_number():
    assert UNREADABLE == [4]


def test_queries_are_dropped():
    assert ENTRIES[0].path == "/cart"


def test_a_dash_is_no_bytes():
    assert ENTRIES[1].size == 0


def test_only_server_errors_count():
    assert error_rate(ENTRIES) == 0.25


def test_no_requests_have_no_error_rate():
    assert error_rate([]) is None


def test_percentiles_are_real_values():
    assert percentile([1, 2, 30, 40], 50) == 2


def test_slowest_paths_come_first():
    assert slowest_paths(ENTRIES, 2) == ["/pay", "/cart"]


def test_busiest_minute():
    assert busiest_minute(ENTRIES) == "10:04"


def test_health_checks_are_left_out():
    assert [entry.path for entry in without_paths(ENTRIES)] == ["/cart", "/pay", "/old"]


def test_a_window_may_cross_midnight():
    assert len(between(ENTRIES, 86_000, 60)) == 2
