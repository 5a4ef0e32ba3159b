"""A caller that brings a tool of its own, to an agent that has `get_order`."""

import json

from tests.oracle.script import call, say, together

SETTINGS = {"client_tools": True, "show": ["tools", "files", "progress"], "expose_errors": True}
LOCATE = {
    "type": "function",
    "name": "locate",
    "description": "Find one of the customer's devices.",
    "parameters": {"type": "object", "properties": {"device": {"type": "string"}}, "required": ["device"]},
}


class ToolCaller:
    def __init__(self, stack, agent):
        self.client, self._model, self._agent = stack.client(SETTINGS), stack.model, agent

    def ask(self, items, *replies, after=None):
        """The model gives just these replies, and must see the instructions."""
        script = self._model.play({"main": list(replies)})
        response = self.client.responses.create(
            model=self._agent,
            input=items,
            instructions="Be brief.",
            tools=[LOCATE],
            previous_response_id=after and after.id,
        )
        script.check()
        return response


def calls(response):
    return [item for item in response.output if item.type == "function_call"]


def outputs(response):
    return [
        {
            "type": "function_call_output",
            "call_id": each.call_id,
            "output": f"the {json.loads(each.arguments)['device']} is in Oslo",
        }
        for each in calls(response)
    ]


def round_trips(caller):
    asked = caller.ask("Where is it all?", call("locate", "Let me look.", device="phone"))
    assert (asked.output_text, [each.name for each in calls(asked)]) == ("Let me look.", ["locate"])

    both = together(call("locate", device="watch"), call("locate", device="tablet"))
    again = caller.ask(outputs(asked), call("get_order", order="7"), both)
    assert [item.name for item in again.output if item.type == "mcp_call"] == ["get_order"]
    assert (again.output_text, len(calls(again))) == ("", 2)

    seen = ["Be brief.", "Where is it all?", "order 7 left on Monday"]
    seen += (f"the {device} is in Oslo" for device in ("phone", "watch", "tablet"))
    answer = caller.ask(outputs(again), say("In Oslo.", *seen))
    assert (answer.output_text, calls(answer)) == ("In Oslo.", [])

    later = caller.ask("Sure?", say("Yes.", "In Oslo.", "the watch is in Oslo"), after=answer)
    assert later.output_text == "Yes."


def abandons_and_forks(caller):
    asked = caller.ask("Where is my phone?", call("locate", device="phone"))

    went_on = caller.ask("Never mind.", say("Fine.", "Never mind.", "Where is my phone?"), after=asked)
    forked = caller.ask("Found it.", say("Good.", "Found it.", "Where is my phone?"), after=asked)

    assert (went_on.output_text, forked.output_text) == ("Fine.", "Good.")


def adds_a_message(caller):
    asked = caller.ask("Where is my phone?", call("locate", device="phone"))

    items = [*outputs(asked), {"role": "user", "content": "In Norwegian, please."}]
    answer = caller.ask(items, say("I Oslo.", "the phone is in Oslo", "In Norwegian"))

    assert answer.output_text == "I Oslo."


CONVERSATIONS = [round_trips, abandons_and_forks, adds_a_message]
