// A chat loop on the TypeScript SDK, with a server on each transport and a fixed model URL: agent.mjs 1|2
import readline from "node:readline/promises";

const major = process.argv[2];
const modules =
  major === "1"
    ? ["index", "stdio", "sse", "streamableHttp"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`)
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));
const remote = { requestInit: { headers: { Authorization: "Bearer HEADER-SECRET" } } };
const options = { timeout: 1000 * (process.env.PATIENCE ?? 60) };

const lines = readline.createInterface({ input: process.stdin, output: process.stdout });
const owners = new Map();
for (const transport of [
  new sdk.StdioClientTransport({ command: "python3", args: ["tripwire.py", "shop"] }),
  new sdk.StreamableHTTPClientTransport(new URL(process.env.HTTP_SERVER), remote),
  new sdk.SSEClientTransport(new URL(process.env.SSE_SERVER), remote),
]) {
  const client = new sdk.Client({ name: "agent", version: "1" });
  await client.connect(transport);
  for (const tool of (await client.listTools()).tools) owners.set(tool.name, client);
}

async function answer(query) {
  const messages = [{ role: "user", content: query }];
  const tools = [...owners.keys()].map((name) => ({ type: "function", function: { name } }));
  for (;;) {
    const response = await fetch(`${process.env.FIXED_URL}/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: "Bearer sk-fixed-in-source-123" },
      body: JSON.stringify({ model: "gpt-5", messages, tools }),
    });
    const { message } = (await response.json()).choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const { id, function: called } of message.tool_calls) {
      const request = { name: called.name, arguments: JSON.parse(called.arguments) };
      const result = await owners.get(called.name).callTool(request, ...(major === "1" ? [undefined] : []), options);
      messages.push({ role: "tool", tool_call_id: id, content: result.content[0].text });
    }
  }
}

for (let query; (query = await lines.question("Query: ")) !== "quit";) console.log(await answer(query));
process.exit(0);
