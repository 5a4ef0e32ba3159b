"""A reason for stopping is judged by its whole words."""

import pytest

from tests.support.engine import DONE, text

REASONS = {
    "completed": "stop end_turn tool_calls skill_completed no_error noError unblocked not_blocked "
    "without_errors no_content_filter wavelength_found blockchain_synced prefiltered terror_alert "
    "FINISH_REASON_UNSPECIFIED",
    "max_output_tokens": "length model_length max_tokens MAX_TOKENS maxTokens max_output_tokens maxtokens "
    "token_limit_reached model_context_window_exceeded ERROR_LIMIT",
    "content_filter": "content_filter content-filter contentfilter content_filtered IMAGE_SAFETY BLOCKLIST "
    "guardrail_intervened RECITATION PROHIBITED_CONTENT SPII ERROR_TOXIC blocked",
    "failed": "error toolError non_retryable_error aborted cancelled timeout timed_out killed "
    "MALFORMED_FUNCTION_CALL insufficient_system_resource rate_limited",
}


@pytest.mark.parametrize("meaning", REASONS)
def test_what_a_reason_means(shop, engine, meaning):
    meanings = {}
    for reason in REASONS[meaning].split():
        engine.script(text("Hi"), DONE | {"reason": reason})
        body = shop.read(shop.post().headers["x-response-id"]).body
        meanings[reason] = (body["incomplete_details"] or {}).get("reason", body["status"])
    assert meanings == dict.fromkeys(meanings, meaning)
