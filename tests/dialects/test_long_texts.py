"""A long text is weighed by the piece."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.dialects import tokens


@given(st.text("ab .é\n😀", max_size=60))
def test_pieces_weigh_what_the_whole_does(text):
    whole = tokens.weight(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_PIECE", 3)
        assert tokens.weight(text) == whole
