// Every graph, under the name of its case.
import { AIMessage, RemoveMessage } from "@langchain/core/messages";
import {
  Annotation,
  END,
  entrypoint,
  getPreviousState,
  interrupt,
  MessagesAnnotation,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import {
  createAgent,
  createMiddleware,
  humanInTheLoopMiddleware,
  summarizationMiddleware,
  tool,
  toolStrategy,
} from "langchain";
import { z } from "zod";

const llm = (model) =>
  new ChatOpenAI({
    model,
    apiKey: "none",
    maxRetries: 0,
    configuration: { baseURL: `${process.env.MODEL_URL}/v1` },
  });

const schema = z.object({ order: z.string() });
const getOrder = tool(({ order }) => `order ${order} left on Monday`, {
  name: "get_order",
  description: "Look up an order.",
  schema,
});
const refund = tool(({ order }) => `refunded order ${order}`, {
  name: "refund",
  description: "Pay an order back.",
  schema,
});

const agentWith = (options) => createAgent({ model: llm("main"), tools: [getOrder, refund], ...options }).graph;

export const tools = agentWith({ systemPrompt: "You answer for a lamp shop." });

const locate = tool({ name: "locate", description: "Find a device.", schema: z.object({ device: z.string() }) });
export const headless = agentWith({ tools: [getOrder, locate] });

export const approvals = agentWith({
  middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
});

export const summarised = agentWith({
  middleware: [
    summarizationMiddleware({ model: llm("summariser"), trigger: { messages: 4 }, keep: { messages: 2 } }),
  ],
});

const Ticket = z.object({ category: z.string(), priority: z.number() }).meta({ title: "Ticket" });
export const structured = agentWith({ responseFormat: toolStrategy(Ticket) });

const guard = createMiddleware({
  name: "Guard",
  afterAgent: ({ messages }) => {
    const { id, text } = messages.at(-1);
    if (text.includes("staff code")) return { messages: [new AIMessage({ id, content: "I cannot share that." })] };
  },
});
export const guard_replaces = agentWith({ middleware: [guard] });

const withTools = llm("main").bindTools([getOrder]);
export const tool_loop = new StateGraph(MessagesAnnotation)
  .addNode("agent", async ({ messages }) => ({ messages: [await withTools.invoke(messages)] }))
  .addNode("tools", new ToolNode([getOrder]))
  .addEdge(START, "agent")
  .addConditionalEdges("agent", toolsCondition, ["tools", END])
  .addEdge("tools", "agent")
  .compile();

const checkStock = tool(
  () => {
    throw new Error("the warehouse does not answer");
  },
  { name: "check_stock", description: "Ask the warehouse, which is down.", schema: z.object({ item: z.string() }) },
);
export const tool_raises = new StateGraph(MessagesAnnotation)
  .addNode("agent", async ({ messages }) => ({ messages: [await llm("main").bindTools([checkStock]).invoke(messages)] }))
  .addNode("tools", new ToolNode([checkStock], { handleToolErrors: false }))
  .addEdge(START, "agent")
  .addConditionalEdges("agent", toolsCondition, ["tools", END])
  .addEdge("tools", "agent")
  .compile();

const countStock = tool(async (_, { signal }) => (await fetch(`${process.env.MODEL_URL}/stall`, { signal })).text(), {
  name: "count_stock",
  description: "Have the warehouse count, which takes for ever.",
  schema: z.object({ item: z.string() }),
});
export const tool_cancelled = agentWith({ tools: [countStock] });

export const subgraph = new StateGraph(MessagesAnnotation)
  .addNode("authorise", () => ({}))
  .addNode("assistant", agentWith({}))
  .addEdge(START, "authorise")
  .addEdge("authorise", "assistant")
  .addEdge("assistant", END)
  .compile();

const replyingWith = (model) => async ({ messages }) => ({ messages: [await llm(model).invoke(messages)] });
const onePath = (...nodes) => new StateGraph(MessagesAnnotation).addSequence(nodes).addEdge(START, nodes[0][0]).compile();

export const planner = onePath(["plan", replyingWith("helper")], ["respond", replyingWith("main")]);
export const form = onePath([
  "ask",
  () => ({ messages: [{ role: "assistant", content: `Booked for ${interrupt({ question: "When?" }).day}.` }] }),
]);
export const subgraph_approvals = onePath([
  "clerk",
  agentWith({ middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })] }),
]);

const deciding = (decide) =>
  onePath([
    "decide",
    ({ messages }) => {
      const { text } = messages.at(-1);
      const said = text === "Refund it." ? (decide() ? "Refunded." : "Kept.") : `Heard: ${text}`;
      return { messages: [new AIMessage(said)] };
    },
  ]);
export const shall_i = deciding(() => interrupt("Shall I?"));
const Verdict = z.object({ approved: z.boolean() });
export const decision_form = deciding(() => interrupt("Shall I?", { responseSchema: Verdict }).approved);
const request = { action_request: { action: "refund", args: {} }, config: { allow_accept: true, allow_ignore: true } };
export const inbox = deciding(() => interrupt([request])[0].type === "accept");
export const middleware = approvals;
export const per_call = agentWith({
  middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true }, interruptMode: "per_call" })],
});
export const multi_turn = new StateGraph(MessagesAnnotation)
  .addNode("advisor", replyingWith("main"))
  .addNode("human", () => ({ messages: [{ role: "user", content: interrupt("Ready for user input.") }] }))
  .addEdge(START, "advisor")
  .addEdge("advisor", "human")
  .addEdge("human", "advisor")
  .compile();
export const first_node_trims = onePath(
  ["prepare", ({ messages }) => ({ messages: messages.slice(0, -2).map(({ id }) => new RemoveMessage({ id })) })],
  ["respond", replyingWith("main")],
);

const trackingLink = tool(({ order }) => `Track it at https://example.com/track/${order}`, {
  name: "tracking_link",
  description: "Give the customer the tracking link.",
  schema,
  returnDirect: true,
});
export const return_direct = agentWith({ tools: [trackingLink] });

export const functional = entrypoint("functional", async ({ topic }) => (await llm("main").invoke(topic)).text);

export const no_model = new StateGraph(Annotation.Root({ question: Annotation(), answer: Annotation() }))
  .addNode("count", ({ question }) => ({ answer: `${question?.split(" ").length} words` }))
  .addEdge(START, "count")
  .compile();

// These remember more than their messages, and tell their model what.
const list = () => Annotation({ reducer: (old, more) => old.concat(more), default: () => [] });
const itemIn = (messages) => messages.at(-1).text.split(" ").at(-1);
const knowing = async (facts, messages) => ({
  messages: [await llm("main").invoke([{ role: "system", content: facts }, ...messages])],
});

const Cart = Annotation.Root({
  ...MessagesAnnotation.spec,
  cart: list(),
  trail: Annotation({ reducer: (trail, item) => `${trail}>${item}`, default: () => "" }),
});
export const cart = new StateGraph({ stateSchema: Cart, input: MessagesAnnotation, output: MessagesAnnotation })
  .addNode("add", ({ messages }) => ({ cart: [itemIn(messages)], trail: itemIn(messages) }))
  .addNode("tell", ({ cart, trail, messages }) => knowing(`Cart: ${cart.join(", ")}. ${trail}`, messages))
  .addEdge(START, "add")
  .addEdge("add", "tell")
  .compile();

const notebook = new StateGraph(Annotation.Root({ item: Annotation(), items: list(), summary: Annotation() }))
  .addNode("note", ({ item, items }) => ({ items: [item], summary: [...items, item].join(", ") }))
  .addEdge(START, "note")
  .compile({ checkpointer: true });
const Asked = Annotation.Root({ ...MessagesAnnotation.spec, item: Annotation(), summary: Annotation() });
export const cart_in_subgraph = new StateGraph(Asked)
  .addNode("read", ({ messages }) => ({ item: itemIn(messages) }))
  .addNode("notebook", notebook)
  .addNode("tell", ({ summary, messages }) => knowing(`Cart: ${summary}.`, messages))
  .addEdge(START, "read")
  .addConditionalEdges("read", ({ messages }) => (messages.at(-1).text.startsWith("Add") ? "notebook" : "tell"), [
    "notebook",
    "tell",
  ])
  .addEdge("notebook", "tell")
  .compile();

export const saving = entrypoint("saving", async ({ messages }) => {
  const all = [...(getPreviousState() ?? []), ...messages];
  const answer = await llm("main").invoke(all);
  return entrypoint.final({ value: { messages: [answer] }, save: [...all, answer] });
});
