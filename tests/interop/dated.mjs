// An agent whose prompt has the date, its folder and its machine: dated.mjs TASK [ORDER]. It embeds its task first.
import { readFileSync } from "node:fs";
import os from "node:os";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [task, id = "B7"] = process.argv.slice(2);
const today = new Intl.DateTimeFormat("en-US", { weekday: "long", month: "long", day: "2-digit" }).format();
const tomorrow = new Date(Date.now() + 86400e3).toLocaleDateString("sv");
const prompt = `Today is ${today}, and tomorrow is ${tomorrow}.
It is ${Date()}, or ${new Date().toISOString()}, or ${new Date().toLocaleTimeString("en-US")}.
You work in ${process.cwd()} on ${os.platform()} ${os.release()}.`;

async function post(path, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await fetch(process.env.FIXED_URL + path, request)).json();
}

const shop = new Client({ name: "agent", version: "1" });
const { url } = JSON.parse(readFileSync(process.env.AW_BRIDGE_CONFIG)).mcpServers.shop;
await shop.connect(new StreamableHTTPClientTransport(new URL(url)));
await post("/embeddings", { model: "e", input: task });
const messages = [
  { role: "system", content: prompt },
  { role: "user", content: task },
];
const tools = [{ type: "function", function: { name: "refund_order" } }];
for (let reply; (reply = (await post("/chat/completions", { model: "m", messages, tools })).choices[0].message).tool_calls; ) {
  const since = Math.floor(Date.now() / 1000) - 7 * 86400;
  const result = await shop.callTool({ name: "refund_order", arguments: { id, since, log: `${process.cwd()}/log` } });
  messages.push(reply, { role: "tool", tool_call_id: reply.tool_calls[0].id, content: result.content[0].text });
}
process.exit(0);
