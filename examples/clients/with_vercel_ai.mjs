import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const usual = {
  model: openai("support"),
  instructions: "Be brief.",
  providerOptions: { openai: { user: "customer-1" } },
};
const prompts = ["Hello", "Where is my order?", "Thanks"];
let messages = [];

// Three turns, streamed
for (const content of prompts) {
  messages.push({ role: "user", content });
  const result = streamText({ ...usual, messages });
  for await (const part of result.stream) {
    if (part.type === "text-delta") process.stdout.write(part.text);
    if (part.type === "error") throw part.error; // `textStream` would pass over it
  }
  messages.push(...(await result.responseMessages));
  console.log();
}

// An approval
messages = [{ role: "user", content: "Refund my order" }];
const paused = await generateText({ ...usual, messages });
for (const part of paused.content.filter((part) => part.type === "tool-approval-request")) {
  console.log("Approving", part.toolCall.toolName.replace("mcp.", ""));
  const answer = { type: "tool-approval-response", approvalId: part.approvalId, approved: true };
  messages.push(...paused.responseMessages, { role: "tool", content: [{ ...answer, providerExecuted: true }] });
  console.log((await generateText({ ...usual, messages })).text);
}

// A tool and a typed result
const locate = tool({
  inputSchema: z.object({ device: z.string() }),
  execute: ({ device }) => `The ${device} is in Oslo, on floor 3.`,
});
const { output } = await generateText({
  ...usual,
  prompt: "Where is my phone? Give city and floor as JSON.",
  tools: { locate },
  output: Output.object({ schema: z.object({ city: z.string(), floor: z.int() }) }),
  stopWhen: stepCountIs(5),
});
console.log(output.city, output.floor);
