from google.adk.tools import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types


class CallersTool(BaseTool):
    def __init__(self, name, description, parameters):
        super().__init__(name=name, description=description, is_long_running=True)
        self.parameters = parameters

    def _get_declaration(self):
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self.parameters
        )

    async def process_llm_request(self, *, tool_context, llm_request):
        if self.name not in llm_request.tools_dict:  # the agent's own tool keeps its name
            llm_request.append_tools([self])

    async def run_async(self, *, args, tool_context):
        return None  # the run waits for the caller


class CallersTools(BaseToolset):
    def __init__(self):
        super().__init__(disable_invocation_cache=True)

    async def get_tools(self, readonly_context=None):
        state = readonly_context.state if readonly_context else {}
        offered = [] if state.get("temp:tool_choice") == "none" else state.get("temp:tools", [])
        return [CallersTool(**tool) for tool in offered]
