// A model behind the Chat Completions protocol that says what the test tells it, when it tells it.

import { on, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const PATIENCE_MS = 120_000;

function turn(response, { messages }) {
  const frame = (delta, finish_reason) => {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
  };
  const finish = (delta, reason) => {
    frame(delta, reason);
    response.end("data: [DONE]\n\n");
  };
  return {
    messages,
    speak: (content) => frame({ content }),
    answer: (content) => finish({ content }, "stop"),
    call: ({ calls: [{ tool, args }] }) => {
      const call = { index: 0, id: `call${messages.length}`, function: { name: tool, arguments: JSON.stringify(args) } };
      finish({ tool_calls: [call] }, "tool_calls");
    },
    hangUp: () => response.destroy(),
    refuse: (status) => response.writeHead(status).end('{"error": {"message": "no"}}'),
  };
}

/** The test answers each turn of the tool loop. Whatever comes without tools goes to `aside`. */
export async function puppet(t, aside = ({ answer }) => answer("")) {
  const server = createServer(async (request, response) => {
    if (request.url === "/v1/models") return response.end('{"data": [{"id": "puppet"}]}');
    if (!request.url.endsWith("/chat/completions")) return response.writeHead(404).end();
    const body = await json(request);
    if (body.tools) server.emit("asked", turn(response, body));
    else aside(turn(response, body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const turns = on(server, "asked", { signal: AbortSignal.timeout(PATIENCE_MS) });
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  return {
    asked: async () => (await turns.next()).value[0],
    args: () => ["-m", "openai:puppet", "--base-url", url, "--context", "8192", "--permissions", "workspace"],
  };
}
