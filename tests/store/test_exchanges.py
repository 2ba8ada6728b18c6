import random
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Exchange
from cacheeval.store.exchanges import Recording, read_exchanges


def write(path, exchanges):
    """The file's size after each exchange."""
    sizes = []
    with closing(Recording(path)) as recording:
        for exchange in exchanges:
            recording.append(exchange)
            sizes.append(path.stat().st_size)
    return sizes


@settings(max_examples=50)
@given(st.lists(st.binary(max_size=300), max_size=5), st.floats(0, 1))
def test_a_recording_cut_at_any_byte_keeps_every_exchange_that_was_written(bodies, share):
    exchanges = [Exchange("POST", "/v1/messages", request_body=body, arrivals=[(1, 0.5)]) for body in bodies]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cut"
        sizes = write(path, exchanges)
        kept = int(share * path.stat().st_size)
        path.write_bytes(path.read_bytes()[:kept])
        assert list(read_exchanges(path)) == exchanges[: sum(size <= kept for size in sizes)]


def test_a_long_conversation_takes_under_a_twentieth_of_its_bytes_and_reads_back_exactly(tmp_path):
    rng, history, exchanges = random.Random(1), b"", []
    for _ in range(200):
        history += rng.randbytes(800).hex().encode()
        exchanges.append(Exchange("POST", "/v1/messages", request_body=history))
    sizes = write(tmp_path / "long", exchanges)
    assert sizes[-1] < sum(len(exchange.request_body) for exchange in exchanges) / 20
    assert list(read_exchanges(tmp_path / "long")) == exchanges
    assert (tmp_path / "long").stat().st_mode & 0o077 == 0


def test_another_kind_of_file_is_refused_by_name(tmp_path):
    (tmp_path / "notes").write_text("not a recording")
    with pytest.raises(InputError, match="notes: the recording is damaged"):
        list(read_exchanges(tmp_path / "notes"))


def test_a_recording_that_is_still_open_gives_its_last_large_exchange(tmp_path):
    recording = Recording(tmp_path / "open")
    recording.append(large := Exchange("POST", "/", request_body=b"a prompt " * 9000))
    assert list(read_exchanges(recording.path)) == [large]
    recording.close()
