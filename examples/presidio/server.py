"""Microsoft Presidio as a guard service that speaks LiteLLM's Generic Guardrail API."""

import argparse
import threading
from pathlib import Path
from typing import Annotated, Any

import spacy
import tldextract
import uvicorn
from presidio_analyzer import AnalyzerEngine, RecognizerResult
from presidio_analyzer.nlp_engine import NerModelConfiguration, SpacyNlpEngine
from presidio_anonymizer import AnonymizerEngine
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

LANGUAGE = "en"
LONGEST_TEXT = 100_000  # spaCy's memory grows with a text's length

# spaCy's labels. Presidio's own table also offers types such as EMAIL, which these models never find.
TYPE_OF_LABEL = {
    "PERSON": "PERSON",
    "NORP": "NRP",
    "ORG": "ORGANIZATION",
    **dict.fromkeys(["FAC", "GPE", "LOC"], "LOCATION"),
    **dict.fromkeys(["DATE", "TIME"], "DATE_TIME"),
}
OTHER_LABELS = "CARDINAL EVENT LANGUAGE LAW MONEY ORDINAL PERCENT PRODUCT QUANTITY WORK_OF_ART"


class Params(BaseModel, extra="forbid"):
    """A rule's `params`. The sets hold Presidio's entity types."""

    block: set[str] = set()
    rewrite: set[str] = {"PERSON", "EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN"}
    threshold: float = Field(0.4, ge=0, le=1)  # what a telephone number scores with no telling word nearby


class Question(BaseModel):
    texts: list[Annotated[str, Field(max_length=LONGEST_TEXT)]]
    additional_provider_specific_params: Params | None = None


class Guard:
    def __init__(self, model: str) -> None:
        # Presidio checks an email's domain with this, which would otherwise fetch the public suffix list.
        tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
        labels = NerModelConfiguration(
            model_to_presidio_entity_mapping=TYPE_OF_LABEL, labels_to_ignore=OTHER_LABELS.split()
        )
        engine = SpacyNlpEngine([{"lang_code": LANGUAGE, "model_name": model}], labels)
        self._analyzer = AnalyzerEngine(nlp_engine=engine, supported_languages=[LANGUAGE])
        self._anonymizer = AnonymizerEngine()
        self._types = set(self._analyzer.get_supported_entities(LANGUAGE))
        self._one_at_a_time = threading.Lock()  # calls come on several threads, and share one pipeline
        self._find("ann@example.com", self._types, 0)  # so that no caller waits for patterns to compile

    async def answer(self, request: Request) -> JSONResponse:
        try:
            question = Question.model_validate_json(await request.body())
        except ValidationError as error:
            return refusal("; ".join(f"{list(each['loc'])}: {each['msg']}" for each in error.errors()))
        params = question.additional_provider_specific_params or Params()
        if unknown := (params.block | params.rewrite) - self._types:  # a typo must not let data through
            return refusal(f"Unknown entity types: {sorted(unknown)}. Known: {sorted(self._types)}")
        return JSONResponse(await run_in_threadpool(self._judge, question.texts, params))

    def _judge(self, texts: list[str], params: Params) -> dict[str, Any]:
        rewritten = []
        for text in texts:
            findings = self._find(text, params.block | params.rewrite, params.threshold)
            if forbidden := params.block & {finding.entity_type for finding in findings}:
                return {"action": "BLOCKED", "blocked_reason": f"Found {', '.join(sorted(forbidden))}."}
            rewritten.append(self._anonymizer.anonymize(text, findings).text)
        if rewritten == texts:
            return {"action": "NONE"}
        return {"action": "GUARDRAIL_INTERVENED", "texts": rewritten}

    def _find(self, text: str, types: set[str], threshold: float) -> list[RecognizerResult]:
        if not types:  # Presidio would take that for all types
            return []
        with self._one_at_a_time:
            return self._analyzer.analyze(text, LANGUAGE, entities=sorted(types), score_threshold=threshold)


def refusal(reason: str) -> JSONResponse:
    """Also printed, for whoever wonders why the gateway's calls fail. It quotes no text."""
    print(f"Refused a call. {reason}", flush=True)
    return JSONResponse({"error": reason}, 422)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9100)
    parser.add_argument("--model", default="en_core_web_lg", help="an English spaCy model, or its folder")
    options = parser.parse_args()
    if not spacy.util.is_package(options.model) and not Path(options.model).exists():
        # Presidio would download it.
        parser.error(f"the model is missing. Run: python -m spacy download {options.model}")
    route = Route("/beta/litellm_basic_guardrail_api", Guard(options.model).answer, methods=["POST"])
    uvicorn.run(Starlette(routes=[route]), host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
