// The TypeScript SDK, with a new connection for each call: client.mjs 1|2 CONFIG CALLS [TIMEOUT_MS]
import { readFileSync } from "node:fs";

const [major, config, calls, timeout] = process.argv.slice(2);
const modules =
  major === "1"
    ? ["index", "stdio", "sse", "streamableHttp"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`)
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

function transport(entry) {
  if (entry.command) return new sdk.StdioClientTransport(entry);
  const Transport = entry.transport === "sse" ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
  return new Transport(new URL(entry.url));
}

const servers = JSON.parse(readFileSync(config, "utf8")).mcpServers;
const texts = [];
for (const [server, name, args] of JSON.parse(calls)) {
  const client = new sdk.Client({ name: "test", version: "1" });
  await client.connect(transport(servers[server]));
  await client.listTools(); // so that the client validates structured content
  const options = timeout ? { timeout: Number(timeout), resetTimeoutOnProgress: true, onprogress() {} } : {};
  const request = { name, arguments: args };
  const result = await (major === "1" ? client.callTool(request, undefined, options) : client.callTool(request, options));
  texts.push(result.content[0].text);
  await client.close();
}
console.log(JSON.stringify(texts));
