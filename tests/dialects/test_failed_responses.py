from typing import get_args

from openai.types.responses import ResponseError

from support.dialects import call_of


def test_a_response_that_fails_on_its_own_input_is_no_outage():
    passing = {
        "server_error": "outage",
        "vector_store_timeout": "outage",
        "rate_limit_exceeded": "rate_limit",
    }
    for code in get_args(ResponseError.model_fields["code"].annotation):
        call = call_of("openai-responses", {"status": "failed", "error": {"code": code}})
        assert call.fault == passing.get(code, "invalid_request"), code
