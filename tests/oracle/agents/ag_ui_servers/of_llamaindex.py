"""An agent behind LlamaIndex's AG-UI router."""

from collections import defaultdict

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.openai_like import OpenAILike
from llama_index.protocols.ag_ui.router import get_ag_ui_workflow_router
from shop import API, get_order

llm = OpenAILike(
    model="main", api_base=API, api_key="none", is_chat_model=True, is_function_calling_model=True
)


def add(app):
    app.include_router(get_ag_ui_workflow_router(llm=llm, backend_tools=[get_order]), prefix="/agui")
    memories = defaultdict(lambda: ChatMemoryBuffer.from_defaults(token_limit=9999, tokenizer_fn=str.split))

    async def run(thread, prompt):
        agent = FunctionAgent(llm=llm, tools=[get_order], streaming=False)
        return {"output": str(await agent.run(prompt, memory=memories[thread]))}

    return run


AGENTS = {"llamaindex": add}
