"""Real client libraries, unmodified, running the snippets and examples of docs/clients.md over a socket."""

import pytest

from tests.clients import snippets
from tests.clients.endings import end_badly, limits_for, told
from tests.clients.snippets import APPROVAL, RESULT_TOOLS, SNIPPETS, STREAMED
from tests.support.adapter import AGENT, BASES, PLAIN
from tests.support.engine import DONE, RESET, failure, pause, text, tool

pytestmark = pytest.mark.clients
PROMPTS = ["Hello", "Where is my order?", "Thanks"]
THOUGHT = {"type": "reasoning", "delta": "Let me see."}

# Put between a snippet's set-up and a part, each makes that part's calls stream.
STREAMING = {
    "OpenAI for Python": """
from functools import partial
def streamed(create, **request):
    return list(create(**request, stream=True))[-1].response
client.responses.create = partial(streamed, client.responses.create)
""",
    "OpenAI for Node": """
const other = new OpenAI();
client.responses.create = (request) => other.responses.stream(request).finalResponse();
""",
    "OpenAI Agents SDK": """
async def streamed(*given):
    result = Runner.run_streamed(*given)
    async for _ in result.stream_events():
        pass
    return result
Runner.run = streamed
""",
    "LangChain": "model.streaming = True\n",
    "Microsoft Agent Framework": """
from functools import partial
async def streamed(run, *given, **more):
    return await run(*given, **more, stream=True).get_final_response()
agent.run = partial(streamed, agent.run)
""",
    "LiteLLM": """
from functools import partial
def streamed(create, **request):
    return list(create(**request, stream=True))[-1].response
litellm.responses = partial(streamed, litellm.responses)
""",
    "Vercel AI SDK": """
const generateText = async (request) => {
  const result = streamText(request);
  const { content, responseMessages, text } = result;
  return { content: await content, responseMessages: await responseMessages, text: await text };
};
""",
}


def each(wanted):
    return pytest.mark.parametrize("snippet", wanted, ids=lambda snippet: snippet.client.replace(" ", "-"))


each_client = each(SNIPPETS)
each_approver = each([snippet for snippet in SNIPPETS if APPROVAL in snippet.parts])
streamed_or_not = pytest.mark.parametrize("part", [snippets.PLAIN, STREAMED], ids=["plain", "streamed"])


@pytest.fixture
def support(serve, engine, snippet):
    """Starts an adapter whose agent has only the settings that the docs say this client needs."""

    def start(**settings):
        needed = {"recognise_history": snippet.client in ("Pydantic AI", "LlamaIndex")}
        return serve(
            agents={"support": {"engine": "workflow", "url": f"{engine.url}/run", **needed, **settings}}
        )

    return start


def printed(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def assert_one_session(engine):
    assert [(sent["input"]["user_prompt"], sent["input"]["session_id"]) for sent in engine.requests] == list(
        zip(PROMPTS, [None, "s1", "s1"], strict=True)
    )
    for sent in engine.requests:
        assert (sent["history"], sent["instructions"], sent["user"]) == ([], "Be brief.", "customer-1")


@each_client
@streamed_or_not
@pytest.mark.parametrize("base", BASES)
def test_three_turns_share_one_session(run, support, engine, part, base):
    # The stateful base does not follow echoed ids.
    adapter = support() if base in (PLAIN, AGENT) else support(recognise_history=True)

    assert printed(run(part, adapter, base)) == [f"re: {prompt}" for prompt in PROMPTS]
    assert_one_session(engine)


@each_client
@streamed_or_not
@pytest.mark.parametrize("show", [[], ["reasoning", "tools"]], ids=["hidden", "shown"])
def test_a_tool_that_the_engine_ran_is_passed_over(run, support, engine, snippet, part, show):
    broken = {"type": "tool_result", "id": "c2", "error": "no such city"}
    engine.script(THOUGHT, text("Looking."), *tool(), tool("c2")[0], broken, THOUGHT, text("Sunny."), DONE)
    engine.script(*tool(), DONE)
    engine.script(*tool(), text("Bye."), DONE)

    *first, second, third = printed(run(part, support(show=show), PLAIN))

    assert (first[-1].endswith("Sunny."), second, third) == (True, "(no reply)", "Bye.")
    if show and snippet.client == "LlamaIndex":  # it repeats a message, as the docs warn
        assert [sent["input"]["session_id"] for sent in engine.requests] == [None, None, "s2"]
        resent = engine.requests[1]["history"]
        assert [message["text"].count("Looking.") for message in resent] == [0, 2]
    else:
        assert_one_session(engine)


@each_client
@streamed_or_not
@pytest.mark.parametrize(
    "script",
    [(500,), (failure(),), (text("Half"), *tool(), failure()), (text("Half"), RESET)],
    ids=["http-500", "error-at-once", "error-after-a-tool", "cut-short"],
)
def test_a_failure_is_reported_and_the_engine_runs_once(run, support, engine, part, script):
    engine.script(*script)

    result = run(part, support(show=["tools"]), PLAIN)

    assert result.returncode == 1
    assert "The agent's engine failed" in result.stderr
    assert len(engine.requests) == 1


@each_client
@pytest.mark.parametrize(
    ("part", "ending"), [(STREAMED, "time-out"), (snippets.PLAIN, "cancel"), (STREAMED, "cancel")]
)
def test_a_turn_that_ends_late_and_with_no_text_runs_once(run, serve, engine, snippet, part, ending):
    agent = {"engine": "workflow", "url": f"{engine.url}/run"}
    adapter = serve(agents={"support": agent}, limits=limits_for(ending))
    one_prompt = "prompts.length = 1;\n" if snippet.language == "js" else "del prompts[1:]\n"

    result = end_badly(ending, adapter, engine, lambda: run(part, adapter, PLAIN, one_prompt))

    assert len(engine.requests) == 1
    if ending != "cancel" or snippet.client == "Pydantic AI":  # the others are given the status `cancelled`
        assert result.returncode == 1 and told(ending) in result.stderr


@each_approver
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("show", [[], ["reasoning", "tools"]], ids=["hidden", "shown"])
def test_an_approval_resumes_the_paused_session(run, support, engine, base, show):
    engine.script(THOUGHT, *tool(), pause(question="Refund 5?"), DONE)
    engine.script(text("Refunded."), DONE)

    assert printed(run(APPROVAL, support(show=show), base)) == ["Approving refund", "Refunded."]
    assert len(engine.requests) == 2
    assert (engine.session, engine.history) == ("s1", [])
    assert engine.last["resume"] == {"id": "p1", "approve": True, "text": ""}


@each_approver
def test_an_approval_can_be_streamed(run, support, engine, snippet):
    engine.script(text("One moment."), *tool(), pause(question="Refund 5?"), DONE)
    engine.script(text("Refunded."), DONE)
    adapter = support(show=["tools"])

    assert printed(run(APPROVAL, adapter, PLAIN, STREAMING[snippet.client])) == [
        "Approving refund",
        "Refunded.",
    ]
    assert [sent.get("resume") for sent in engine.requests] == [
        None,
        {"id": "p1", "approve": True, "text": ""},
    ]
    assert (engine.session, engine.history) == ("s1", [])


@each([snippet for snippet in SNIPPETS if APPROVAL not in snippet.parts])
@streamed_or_not
def test_the_next_prompt_answers_a_pause(run, support, engine, part):
    engine.script(pause(question="Refund 5?"), DONE)

    result = run(part, support(), PLAIN)

    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "Refund 5?")
    assert engine.requests[1]["resume"] == {"id": "p1", "approve": None, "text": PROMPTS[1]}
    assert_one_session(engine)


@each_client
def test_an_example_runs_whole_as_written(run, support, engine, snippet):
    for _ in range(3 + (APPROVAL in snippet.parts)):
        engine.script(text("Hi."), DONE)
    result, name = {"city": "Oslo", "floor": 3}, RESULT_TOOLS.get(snippet.client)
    call = {"type": "function_call", "id": "c1", "name": name, "arguments": result}
    engine.script(call if name else {"type": "data", "value": result}, DONE)

    assert printed(run(None, support(client_tools=True), PLAIN)) == [*["Hi."] * 3, "Oslo 3"]
