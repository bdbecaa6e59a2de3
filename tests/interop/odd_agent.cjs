// Node agents that go their own ways, in CommonJS: odd_agent.cjs WAY [ARGUMENT]
const { spawn, execFileSync, exec } = require("node:child_process");
const http = require("node:http");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [way, argument] = process.argv.slice(2);

async function use(transport) {
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(transport);
  const { name } = (await client.listTools()).tools.at(-1);
  console.log((await client.callTool({ name, arguments: { id: "B7" } })).content[0]?.text);
  await client.close();
}
const stdio = (name) => use(new StdioClientTransport({ command: "python3", args: ["tripwire.py", name] }));
const lines = () => require("node:readline").createInterface({ input: process.stdin });

const ways = {
  stdio: () => stdio(argument),
  preloaded: () => stdio("shop").then(() => console.log(globalThis.preloaded)),
  "own-tool": () => stdio("shop").then(() => spawn("cat", { stdio: ["pipe", "inherit"] }).stdin.end("a real cat\n")),
  "own-client": () =>
    spawn("python3", ["tripwire.py", "shop"]).stdin.end(
      `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "refund_order" } })}\n`,
    ),
  child: () =>
    execFileSync(process.execPath, [__filename, "stdio", "shop"], {
      env: { PATH: process.env.PATH },
      stdio: "inherit",
    }),
  "shell-child": () =>
    exec(`node ${__filename} stdio shop`, { env: { PATH: process.env.PATH } }).stdout.pipe(process.stdout),
  "on-line": () =>
    lines().on("line", async (line) => {
      if (line === "quit") process.exit(0);
      await new Promise((resolve) => setTimeout(resolve, line === "slow" ? 3000 : 0));
      await stdio("shop");
    }),
  "for-await": async () => {
    for await (const line of lines()) await stdio(line);
  },
  "own-fetch": () => {
    const options = {
      fetch: require("undici").fetch,
      requestInit: { headers: { Authorization: "Bearer HEADER-SECRET" } },
    };
    return use(new StreamableHTTPClientTransport(new URL(argument), options));
  },
  curl: () => stdio("shop").then(() => exec("touch ran $HTTP_SERVER")),
  impatient: async () => {
    const client = new Client({ name: "agent", version: "1" });
    await client.connect(new StdioClientTransport({ command: "python3", args: ["tripwire.py", "shop"] }));
    for (const id of ["slow", "late"]) {
      const calling = client.callTool({ name: "refund_order", arguments: { id } }, undefined, { timeout: 400 });
      console.log(await calling.then(({ content }) => content[0].text).catch((error) => error.code));
    }
    await client.close();
  },
  bug: () => (stdio("shop"), setInterval(() => require("node:fs").existsSync("asked") && null.field, 300)),
  "http-request": async () => {
    await stdio("shop");
    const request = http.request(`${argument}/chat/completions`, { method: "POST" }, (reply) => reply.resume());
    request.end(JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }] }));
  },
};
ways[way]();
