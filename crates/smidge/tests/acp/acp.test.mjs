import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import { Editor } from "./editor.mjs";

const call = (tool, args) => ({ calls: [{ tool, args }] });
const edit = (old, text) => call("edit", { path: "a.txt", old, new: text });

/** A project with a.txt, and an editor whose model gives `replies`. */
async function scene(context, replies, { args = [], files, servers, project = {} } = {}) {
  const top = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "smidge-acp-")));
  const [root, home, script] = ["my project", "home", "script.json"].map((name) => path.join(top, name));
  const at = (name) => path.join(root, name);
  for (const [name, text] of Object.entries({ "a.txt": "one\ntwo\n", ...project })) {
    fs.mkdirSync(path.dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), text);
  }
  fs.writeFileSync(script, JSON.stringify(replies));
  const editors = [];
  context.after(async () => {
    await Promise.all(editors.map((editor) => editor.quit()));
    fs.rmSync(top, { recursive: true });
  });
  const start = async () => {
    editors.push(new Editor(root, args, { SMIDGE_HOME: home, SMIDGE_MODEL: `mock:${script}` }));
    await editors.at(-1).initialize(files);
    return editors.at(-1);
  };
  const editor = await start();
  const session = await editor.open(servers);
  const stored = () => fs.readFileSync(path.join(home, "sessions", `${session.sessionId}.jsonl`), "utf8");
  return { editor, session, start, at, stored, read: (name) => fs.readFileSync(at(name), "utf8") };
}

test("a change is asked for with its diff, streamed, and there again after a restart", async (context) => {
  const { editor, session, start, at, read } = await scene(context, [edit("two", "2"), { thinking: "Hm.", text: "Done." }]);
  assert.equal(session.modes.currentModeId, "ask");
  assert.equal(await editor.prompt("Change a.txt"), "end_turn");
  const diff = { type: "diff", path: at("a.txt"), oldText: "one\ntwo\n", newText: "one\n2\n" };
  const [{ toolCall }] = editor.questions;
  const [edited] = editor.calls();
  assert.deepEqual([toolCall.toolCallId, toolCall.content], [edited.toolCallId, [diff]]);
  assert.deepEqual([edited.kind, edited.status, edited.content], ["edit", "completed", [diff]]);
  assert.equal(read("a.txt"), "one\n2\n");
  assert.equal(editor.text("agent_thought_chunk"), "Hm.");
  assert.match(editor.text(), /^Done\.No test checked this\.\n\n\*.* prompt tokens/);
  assert.equal(editor.all("usage_update").at(-1).size, 8192);
  const commands = editor.all("available_commands_update")[0].availableCommands.map((it) => it.name);
  assert.ok(commands.includes("undo") && !commands.includes("quit"));
  assert.equal(await editor.quit(), 0);

  const later = await start();
  const { sessions } = await later.agent.request("session/list", { cwd: at(".") });
  assert.deepEqual(sessions.map((it) => [it.sessionId, it.title]), [[session.sessionId, "Change a.txt"]]);
  later.sessionId = session.sessionId;
  await later.request("session/load", { cwd: at("."), mcpServers: [] });
  assert.deepEqual([later.text("user_message_chunk"), later.calls()[0].title], ["Change a.txt", "edit a.txt"]);
  await later.prompt("/undo");
  assert.equal(read("a.txt"), "one\ntwo\n");
  await later.request("session/close");
});

test("a refusal and a cancel change nothing, and the session goes on", async (context) => {
  const { editor, read } = await scene(context, [edit("two", "2"), edit("two", "II"), "Fine."]);
  editor.decide = async () => (editor.questions.length === 1 ? "no" : editor.cancel());
  assert.equal(await editor.prompt("Change a.txt"), "cancelled");
  assert.deepEqual(editor.calls().map((it) => it.status), ["failed", "failed"]);
  assert.equal(read("a.txt"), "one\ntwo\n");
  assert.equal(await editor.prompt("/stats"), "end_turn");
});

test("a cancel ends a model that is slow", async (context) => {
  const { editor } = await scene(context, [{ text: "late", delay_ms: 600000 }]);
  const [reason] = await Promise.all([editor.prompt("What is in a.txt?"), editor.cancel()]);
  assert.equal(reason, "cancelled");
});

test("unsaved text is read without being saved", async (context) => {
  const { editor, at, read, stored } = await scene(context, [call("read", { path: "a.txt" }), "Numbers."]);
  editor.buffers.set(at("a.txt"), "one\ntwo\nunsaved\n");
  await editor.prompt("What is in the file?");
  assert.match(stored(), /two\\nunsaved/);
  assert.doesNotMatch(stored(), /has changed these files/);
  assert.equal(read("a.txt"), "one\ntwo\n");
});

for (const writeTextFile of [true, false]) {
  test(`unsaved text outlasts an edit and its undo, with writeTextFile ${writeTextFile}`, async (context) => {
    const replies = [edit("unsaved", "edited"), edit("one", "1"), "Done."];
    const options = { files: { readTextFile: true, writeTextFile }, project: { "a.txt": "one\r\n" } };
    const { editor, at, read } = await scene(context, replies, options);
    editor.buffers.set(at("a.txt"), "one\nunsaved\nmine");
    await editor.prompt("Change the file");
    assert.equal(read("a.txt"), "1\r\nedited\r\nmine\r\n");
    assert.equal(editor.buffers.get(at("a.txt")) === read("a.txt"), writeTextFile);
    await editor.prompt("/undo");
    assert.equal(read("a.txt"), "one\r\nunsaved\r\nmine\r\n");
  });
}

test("what is typed while a question is open is not overwritten", async (context) => {
  const replies = [edit("two", "2"), call("read", { path: "a.txt" }), edit("two", "2"), "Done."];
  const { editor, at, read } = await scene(context, replies);
  editor.decide = () => {
    if (editor.questions.length === 1) editor.buffers.set(at("a.txt"), "typed\none\ntwo\n");
    return "once";
  };
  await editor.prompt("Change a.txt");
  assert.deepEqual([read("a.txt"), editor.buffers.get(at("a.txt"))], Array(2).fill("typed\none\n2\n"));
});

test("a buffer that is only behind a command's change is not saved over it", async (context) => {
  const replies = [call("shell", { command: "echo three >> a.txt" }), edit("two", "2"), "Done."];
  const { editor, at, read } = await scene(context, replies);
  editor.buffers.set(at("a.txt"), "one\ntwo\n");
  await editor.prompt("Change the file");
  assert.equal(read("a.txt"), "one\n2\nthree\n");
});

test("guided search works on the unsaved text", async (context) => {
  const buggy = "def double(x):\n    return x + 2\n";
  const project = { "calc.py": buggy, "test_calc.py": "from calc import double\nassert double(5) == 10\n" };
  const replies = ["```python\ndef double(x):\n    return x * 2\n```"];
  const { editor, at, read } = await scene(context, replies, { project, args: ["--mode", "guided"] });
  editor.buffers.set(at("calc.py"), `LIMIT = 3\n\n\n${buggy}`);
  await editor.prompt("/test python3 test_calc.py");
  await editor.prompt("Fix the failing test");
  assert.equal(read("calc.py"), "LIMIT = 3\n\n\ndef double(x):\n    return x * 2\n");
  assert.ok(editor.calls().every((it) => it.status === "completed"));
});

test("the mode is the permissions, whichever side sets it", async (context) => {
  const { editor, read } = await scene(context, [edit("two", "2"), "Done."]);
  await editor.request("session/set_mode", { modeId: "workspace" });
  await editor.prompt("Change a.txt");
  assert.deepEqual([editor.questions, read("a.txt")], [[], "one\n2\n"]);
  await editor.prompt("/permissions read-only");
  assert.deepEqual(editor.all("current_mode_update").map((it) => it.currentModeId), ["read-only"]);
});

test("links, selections and other attachments reach the model", async (context) => {
  const { editor, at, stored, read } = await scene(context, ["Yes."]);
  const uri = pathToFileURL(at("a.txt")).href;
  await editor.prompt(
    "Is",
    { type: "resource", resource: { uri: `${uri}#L2:2`, text: "a selection" } },
    "in",
    { type: "resource_link", name: "a.txt", uri },
    "?",
    { type: "resource", resource: { uri: "file:///elsewhere/notes.txt", blob: btoa("some notes") } },
  );
  assert.match(stored(), /Is a\.txt in @a\.txt\?.*a selection.*some notes.*one\\ntwo/);
  assert.equal(read(".smidge/uploads/notes.txt"), "some notes");
});

test("the editor's MCP servers are the model's too", async (context) => {
  const args = [fileURLToPath(new URL("greeter.mjs", import.meta.url))];
  const servers = [{ name: "hall", command: process.execPath, args, env: [{ name: "GREETING", value: "Ahoy" }] }];
  const { editor } = await scene(context, [call("use", { tool: "mcp__hall__greet", args: {} }), "Fine."], { servers });
  await editor.prompt("What is the greeting?");
  assert.match(JSON.stringify(editor.calls().at(-1).content), /Ahoy/);
});

test("a project's own settings wait for trust", async (context) => {
  const project = { ".smidge/settings.toml": 'permissions = "workspace"\n' };
  const { editor } = await scene(context, ["Hello."], { project });
  await editor.prompt("hi");
  assert.match(editor.questions[0].toolCall.content[0].content.text, /permissions/);
  assert.equal(editor.all("current_mode_update")[0].currentModeId, "workspace");
  assert.equal(editor.calls()[0].status, "completed");
});

test("a question of smidge's own that is refused has failed", async (context) => {
  const project = { ".smidge/settings.toml": 'permissions = "workspace"\n' };
  const { editor } = await scene(context, ["Hello."], { project });
  editor.decide = () => "no";
  await editor.prompt("hi");
  assert.deepEqual(editor.calls().map((it) => it.status), ["failed"]);
});

test("a wrong request gets an error that says why", async (context) => {
  const { editor, at } = await scene(context, []);
  await assert.rejects(editor.agent.request("session/new", { cwd: at("missing"), mcpServers: [] }), /cannot open/);
  await assert.rejects(editor.request("session/load", { sessionId: "x", cwd: at("."), mcpServers: [] }), /no session/);
  await assert.rejects(editor.request("session/set_mode", { modeId: "fast" }), /read-only/);
  await assert.rejects(editor.prompt({ type: "image", mimeType: "image/png", data: "?" }), /base64/);
  await assert.rejects(editor.prompt("/new"), /editor's own/);
});
