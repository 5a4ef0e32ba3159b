import OpenAI from "openai";
import { zodResponsesFunction, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const client = new OpenAI();
const usual = { model: "support", user: "customer-1", instructions: "Be brief." };
const prompts = ["Hello", "Where is my order?", "Thanks"];
let previous;

// Three turns, streamed
for (const input of prompts) {
  const stream = client.responses.stream({ ...usual, input, previous_response_id: previous });
  stream.on("response.output_text.delta", (event) => process.stdout.write(event.delta));
  previous = (await stream.finalResponse()).id;
  console.log();
}

// An approval
const paused = await client.responses.create({ ...usual, input: "Refund my order" });
for (const item of paused.output.filter((item) => item.type === "mcp_approval_request")) {
  console.log("Approving", item.name);
  const answer = { type: "mcp_approval_response", approval_request_id: item.id, approve: true };
  console.log((await client.responses.create({ ...usual, input: [answer] })).output_text);
}

// A tool and a typed result
const typed = {
  ...usual,
  tools: [zodResponsesFunction({ name: "locate", parameters: z.object({ device: z.string() }) })],
  text: { format: zodTextFormat(z.object({ city: z.string(), floor: z.int() }), "place") },
};
let found = await client.responses.parse({ ...typed, input: "Where is my phone? Give city and floor as JSON." });
for (let calls; (calls = found.output.filter((item) => item.type === "function_call")).length; ) {
  const input = calls.map((call) => ({
    type: "function_call_output",
    call_id: call.call_id,
    output: `The ${call.parsed_arguments.device} is in Oslo, on floor 3.`,
  }));
  found = await client.responses.parse({ ...typed, input, previous_response_id: found.id });
}
console.log(found.output_parsed.city, found.output_parsed.floor);
