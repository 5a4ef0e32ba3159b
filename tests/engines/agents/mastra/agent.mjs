// Mastra's own server, with agents whose model is scripted. Usage: node agent.mjs PORT
// The scripts are those of the conformance suite, and some more. `ag-ui.mjs` is the route of the docs.
import { setTimeout as sleep } from "node:timers/promises";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { createNodeServer } from "@mastra/deployer/server";
import { Memory } from "@mastra/memory";
import { z } from "zod";
import { agUiRoute } from "./ag-ui.mjs";

// The prompt's first word, and the tool that it calls.
const CALLS = {
  tool: ["weather", { city: "Oslo" }],
  pause: ["refund", { amount: 5 }],
  locate: ["locate", { order: "1001" }],
  inner: ["agent-router", { prompt: "route" }],
  broken: ["broken", {}],
};
const SAYS = {
  unicode: "a\u2028b\u0085c",
  route: "ROUTE=agent",
  forbidden: "It is so",
  secret: "It is 1234",
  long: "It is",
};

const parts = (message, type) => (message.content.filter?.((part) => part.type === type) ?? []);
const textOf = (message) => parts(message, "text").map((part) => part.text).join("");
const cut = (text) => text.replace(/(<assistant>.{12}).*/g, "$1");
const text = (delta) => ({ type: "text-delta", id: "text", delta });
const call = (toolName, input) => ({
  type: "tool-call",
  toolCallId: crypto.randomUUID(),
  toolName,
  input: JSON.stringify(input),
});

function report(messages, context) {
  const said = messages.filter((each) => ["user", "assistant"].includes(each.role) && textOf(each));
  const last = said.pop();
  return {
    prompt: cut(textOf(last)),
    history: said.map((each) => (each.role === "user" ? cut(textOf(each)) : textOf(each).slice(0, 12))),
    results: messages.flatMap((each) => parts(each, "tool-result")).map((part) => [part.toolName, part.output]),
    instructions: messages.filter((each) => each.role === "system").map((each) => each.content),
    vars: context.get("vars")?.tenant,
    extra: context.get("extraFields")?.topic,
    files: parts(last, "file").map(({ data }) => Buffer.from(data, "base64").toString()),
    user: context.get("MastraMemory")?.resourceId,
    session: context.get("MastraMemory")?.thread?.id,
  };
}

async function* script({ prompt: messages, abortSignal }, context) {
  const [word, rest] = textOf(messages.findLast((each) => each.role === "user")).split(" ");
  const results = parts(messages.at(-1), "tool-result").map(({ output }) => output.value ?? output.reason);
  if (word === "loop") {
    yield call(...CALLS.tool);
  } else if (results.length) {
    yield text(word === "inner" ? "Routed." : `Result: ${JSON.stringify(results)}`);
  } else if (word in CALLS) {
    yield text("Let me see.");
    yield call(...CALLS[word]);
  } else if (word in SAYS) {
    yield text(SAYS[word]);
  } else if (word === "think") {
    yield { type: "reasoning-start", id: "thought" };
    yield { type: "reasoning-delta", id: "thought", delta: "Let me think." };
    yield { type: "reasoning-end", id: "thought" };
    yield text("42");
  } else if (word === "fail") {
    yield text("Starting ");
    yield { type: "error", error: new Error("scripted failure") };
  } else if (word === "slow") {
    yield text("tick ");
    console.log("slow: waiting");
    abortSignal?.addEventListener("abort", () => console.log("slow: cancelled"));
    await sleep(rest * 1000, null, { signal: abortSignal });
    yield text("tock");
  } else {
    yield text("saw ");
    yield text(JSON.stringify(report(messages, context)));
  }
}

async function* reply(request, context) {
  let last;
  yield { type: "stream-start", warnings: [] };
  for await (const part of script(request, context)) {
    const [was, is] = [last, part].map((each) => each?.type === "text-delta");
    if (was !== is) yield { type: is ? "text-start" : "text-end", id: "text" };
    yield (last = part);
  }
  if (last.type === "text-delta") yield { type: "text-end", id: "text" };
  const reasons = { "tool-call": "tool-calls", error: "error" };
  const finishReason = reasons[last.type] ?? (last.delta === SAYS.long ? "length" : "stop");
  yield { type: "finish", finishReason, usage: { inputTokens: 11, outputTokens: 7, totalTokens: 18 } };
}

const model = ({ requestContext }) => ({
  specificationVersion: "v2",
  provider: "tests",
  modelId: "scripted",
  supportedUrls: {},
  doStream: async (request) => ({ stream: ReadableStream.from(reply(request, requestContext)) }),
});

const tool = (id, shape, execute, more) =>
  createTool({ id, description: id, inputSchema: z.object(shape), execute, ...more });
const tools = {
  weather: tool("weather", { city: z.string() }, async () => "sunny"),
  refund: tool("refund", { amount: z.number() }, async ({ amount }) => `refunded ${amount}`, {
    requireApproval: true,
  }),
  broken: tool("broken", {}, async () => Promise.reject(new Error("out of order"))),
};
const guard = {
  id: "guard",
  processInput: ({ messages, abort }) =>
    JSON.stringify(messages.at(-1)).includes('"text":"blocked"') ? abort("that must not be asked") : messages,
  processOutputStep: ({ text, messages, abort }) =>
    text === SAYS.forbidden ? abort("that must not be said") : messages,
  processOutputResult: ({ messages }) =>
    messages.map((message) => {
      const content = JSON.stringify(message.content).replaceAll(SAYS.secret, "It is [hidden]");
      return { ...message, content: JSON.parse(content) };
    }),
};

const router = new Agent({ id: "router", name: "Router", description: "Routes.", instructions: "Route.", model });
const shared = { instructions: "Help.", model, tools, agents: { router } };
const guarded = { inputProcessors: [guard], outputProcessors: [guard] };
const memory = new Memory({ options: { lastMessages: 100 } });
const support = new Agent({ id: "support", name: "Support", memory, ...shared, ...guarded });
const forgetful = new Agent({ id: "forgetful", name: "Forgetful", ...shared });
const mastra = new Mastra({
  agents: { support, forgetful },
  storage: new InMemoryStore(),
  server: { host: "127.0.0.1", port: Number(process.argv[2]), apiRoutes: [agUiRoute] },
});
await createNodeServer(mastra, { tools: {} });
