"""A workflow: a draft, two checks side by side, then the step that writes the answer."""

from google.adk.agents import LlmAgent, ParallelAgent, SequentialAgent
from google.adk.models import BaseLlm
from google.genai.types import Part
from scripted.agent import reply


class Says(BaseLlm):
    """Streams the words of its own name."""

    async def generate_content_async(self, llm_request, stream=False):
        for word in self.model.partition(" "):
            yield reply(Part(text=word), partial=True)
        yield reply(Part(text=self.model))


def step(name, text):
    return LlmAgent(name=name, model=Says(model=text))


checks = ParallelAgent(name="checks", sub_agents=[step("facts", "facts hold"), step("tone", "tone fits")])
root_agent = SequentialAgent(
    name="steps", sub_agents=[step("drafter", "a draft"), checks, step("writer", "the answer")]
)
