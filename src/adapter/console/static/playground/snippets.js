// A request as a command or a program that runs as written. The key's secret comes from the environment.

const SDK_ARGUMENTS = [
  "model",
  "input",
  "instructions",
  "user",
  "previous_response_id",
  "tools",
  "tool_choice",
  "text",
  "stream",
];
const PYTHON_WORDS = { true: "True", false: "False", null: "None" };
// Besides the text, it prints every id that the next request can need.
const PRINT_EVENTS = `for event in stream:
    if event.type in ("response.output_text.delta", "response.refusal.delta"):
        print(event.delta, end="", flush=True)
    elif event.type in ("response.completed", "response.incomplete"):
        print("\\nprevious_response_id:", event.response.id)
        for item in event.response.output:
            if item.type == "mcp_approval_request":
                print("approval_request_id:", item.id, item.name, item.arguments)
            elif item.type == "function_call":
                print("call_id:", item.call_id, item.name, item.arguments)
`;

const baseUrl = (agent) => `${location.origin}/agent/${encodeURIComponent(agent)}`;
const userHeader = ({ key, body }) => (key.user_header ? { [key.user_header]: body.user } : {});
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

export function curl({ agent, key, body }) {
  const headers = Object.entries({ "Content-Type": "application/json", ...userHeader({ key, body }) });
  return `curl -N ${quoted(`${baseUrl(agent)}/responses`)} \\
  -H "Authorization: Bearer $ADAPTER_KEY" \\
${headers.map((header) => `  -H ${quoted(header.join(": "))} \\`).join("\n")}
  --data-binary @- <<'JSON'
${JSON.stringify(body, null, 2)}
JSON
`;
}

export function python({ agent, key, body }) {
  const given = Object.entries(body).filter(([, value]) => value !== undefined);
  const named = given.filter(([name]) => SDK_ARGUMENTS.includes(name));
  const others = given.filter(([name]) => !SDK_ARGUMENTS.includes(name));
  if (others.length) named.push(["extra_body", Object.fromEntries(others)]);
  // The SDK's own headers must be ASCII. Those of its HTTP client can be any bytes.
  const header = key.user_header && `{${literal(key.user_header)}: ${literal(body.user)}.encode()}`;
  return `import os

from openai import ${header ? "DefaultHttpxClient, " : ""}OpenAI

client = OpenAI(
    base_url="${baseUrl(agent)}",
    api_key=os.environ["ADAPTER_KEY"],
${header ? `    http_client=DefaultHttpxClient(headers=${header}),\n` : ""})
stream = client.responses.create(
${named.map(([name, value]) => `    ${name}=${literal(value).replaceAll("\n", "\n    ")},`).join("\n")}
)
${PRINT_EVENTS}`;
}

/** JSON is Python but for three words. Once indented they end a line, which nothing in a string does. */
function literal(value) {
  const lines = JSON.stringify(value, null, 4).split("\n");
  return lines
    .map((line) => line.replace(/(true|false|null)(?=,?$)/, (word) => PYTHON_WORDS[word]))
    .join("\n");
}
