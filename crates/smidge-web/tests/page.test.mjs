// The page, as a user works it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { text as textOf } from "node:stream/consumers";
import { test } from "node:test";

import { puppet } from "./puppet.mjs";
import { BUGGY, FIX, FIXED, NEVER, call, say, scrollToTheStart } from "./scene.mjs";
import { clipboard, draftIs, lacks, open, press, shows, turnsEnded } from "./user.mjs";

const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
  "base64",
);

test("a reply is Markdown with coloured code, and brings no markup and fetches nothing", async (t) => {
  const text = [
    "**Bold** <b id=mine>tag</b> <img src=/leak> ![picture](http://127.0.0.1:1/leak) [run](javascript:leak())",
    "```python\ndef f(): pass\n```",
    "| n |\n|--:|\n| 1 |",
  ].join("\n\n");
  const { page } = await open(t, { replies: [{ text, thinking: "Let me see." }] });
  const fetched = [];
  page.on("request", (request) => fetched.push(request.url()));
  await say(page, "What does calc.py do?");
  await turnsEnded(page, 1);
  await shows(page, ".reply strong", "Bold");
  await shows(page, ".reply .keyword", "def");
  await shows(page, ".reply", "<b id=mine>tag</b>");
  await shows(page, ".figures", "prompt tokens");
  await shows(page, "#announcer", "Bold");
  assert.equal(await page.locator("#mine, .reply img, a[href^=javascript]").count(), 0);
  assert.deepEqual(fetched.filter((url) => url.includes("leak")), []);

  assert.ok(await page.getByText("Let me see.").last().isHidden());
  await page.getByText("Thought").click();
  await shows(page, ".thought", "Let me see.");
  await press(page, "Copy the code");
  assert.equal(await clipboard(page), "def f(): pass\n");
  await press(page.locator(".reply"), "Copy");
  assert.equal(await clipboard(page), text);
});

test("an edit waits with its diff, and going back offers to restore the file", async (t) => {
  const replies = [FIX, "I left it.", FIX, "Fixed.", "It doubles.", "It adds two."];
  const { page, scene } = await open(t, { replies });
  await say(page, "Look at calc.py");
  await shows(page, ".question del", "return x + 2");
  await shows(page, ".question ins mark", "*");
  assert.match(await page.title(), /Waiting/);
  await page.getByLabel("Reason to refuse").fill("not now");
  await page.keyboard.press("Enter");
  await shows(page, ".call", "not now");
  await turnsEnded(page, 1);
  assert.equal(scene.read("calc.py"), BUGGY);

  await say(page, "Now fix calc.py");
  await press(page, "Allow");
  await shows(page, ".question", "python3 test_calc.py");
  await press(page, "Allow");
  await turnsEnded(page, 2);
  await shows(page, ".changes ins", "return x * 2");
  assert.equal(scene.read("calc.py"), FIXED);

  await press(page, "Edit");
  await shows(page, "#restorable", "calc.py");
  await page.getByLabel("New message").fill("What does it do?");
  await page.getByLabel("Restore these files too").check();
  await press(page.getByRole("dialog"), "Send");
  await shows(page, ".reply", "It doubles.");
  await turnsEnded(page, 2);
  assert.equal(scene.read("calc.py"), BUGGY);

  await press(page, "Regenerate");
  await shows(page, ".reply", "It adds two.");
  await turnsEnded(page, 2);
  await press(page, "Delete");
  await press(page.getByRole("dialog"), "Delete");
  await lacks(page, ".user", "What does it do?");
  assert.deepEqual(await page.locator(".bubble").allTextContents(), ["Look at calc.py"]);
});

test("guided search shows its suspects and what passed", async (t) => {
  const replies = [`\`\`\`python\n${FIXED}\`\`\``];
  const { page, scene } = await open(t, { replies, args: () => ["--permissions", "workspace"] });
  await page.getByLabel("Mode", { exact: true }).selectOption("guided");
  await say(page, "/test python3 test_calc.py");
  await shows(page, "#test", "python3 test_calc.py");
  await say(page, "Fix the failing test");
  await shows(page, ".outcome", "Verified");
  await shows(page, ".suspects [aria-current]", "double");
  await shows(page, ".search summary", /candidate \d+ passed/);
  assert.equal(scene.read("calc.py"), FIXED);
});

test("a search shows where it works, how fast, and its best so far", async (t) => {
  const code = (first, second) => `def both(x):\n    a = x ${first}\n    b = x ${second}\n    return a, b\n`;
  const further = { text: `\`\`\`python\n${code("** 3 // 7 + 1000", "")}\`\`\``, delay_ms: 1100 };
  const args = () => ["--permissions", "workspace", "--mode", "guided"];
  const { page, scene } = await open(t, { replies: [further, NEVER], args });
  scene.write("calc.py", code("", ""));
  const check = (at, wanted) => `    def test_${at}(self):\n        self.assertEqual(both(5)[${at}], ${wanted})\n`;
  const head = "import unittest\nfrom calc import both\nclass T(unittest.TestCase):\n";
  scene.write("test_calc.py", head + check(0, 1017) + check(1, 7919));
  await say(page, "/test python3 -m unittest");
  await say(page, "Fix the failing tests", "Alt+Enter");
  await shows(page, ".search .best", /Best so far: candidate \d+ for calc.py:\d/);
  await shows(page, ".search .tally", /\d a second/);
  await shows(page, ".search.live [aria-current]", /calc.py:\d.*working here/);
});

test("a reload, a lost connection and a second tab lose nothing in mid-answer", async (t) => {
  const model = await puppet(t);
  const { page, context, scene } = await open(t, { args: model.args });
  await say(page, "What is there to say?");
  const { speak } = await model.asked();
  speak("The first part.\n\n");
  await shows(page, ".reply.live", "The first part.");
  await shows(page, "#figures", /\d s/);
  await shows(page, "#conversations [aria-current]", "What is there to say?");
  await page.keyboard.type("half a thought");

  let connection;
  await page.routeWebSocket(/feed/, (route) => (connection = route).connectToServer());
  await page.reload();
  await shows(page, ".reply.live", "The first part.");
  await draftIs(page, "half a thought");
  await connection.close();
  await shows(page, "#offline");
  speak("The second part.\n\n");
  await shows(page, ".reply.live", "The first part. The second part.");

  const other = await context.newPage();
  await other.goto(scene.link.origin);
  await draftIs(other, "half a thought");
  await say(other, "And then?", "Alt+Enter");
  await shows(page, "#queue", "And then?");
  await draftIs(page, "");
  await page.keyboard.press("Escape");
  await draftIs(page, "And then?");
  for (const tab of [page, other]) await shows(tab, ".outcome", "Stopped");
  assert.equal(await other.locator("#items").textContent(), await page.locator("#items").textContent());
  await shows(page, ".reply", "The second part.");
});

test("the sidebar opens and deletes conversations, and a long one loads as it is scrolled", async (t) => {
  const { page } = await open(t, { replies: ["One.", "Two."] });
  await say(page, "What is first?");
  await turnsEnded(page, 1);
  await press(page, "New conversation");
  await shows(page, "#welcome");
  await say(page, "What is second?");
  await shows(page, "#conversations [aria-current]", "What is second?");
  await turnsEnded(page, 1);
  await page.locator(".open", { hasText: "What is first?" }).click();
  await shows(page, ".reply", "One.");
  await press(page, "Delete “What is second?”");
  await press(page.getByRole("dialog"), "Delete");
  await lacks(page, "#conversations li", "What is second?");

  await page.evaluate(async () => {
    const { send } = await import("./server.js");
    for (let count = 0; count < 70; count++) await send({ type: "submit", text: "/help" });
    await send({ type: "submit", text: "/test true" });
  });
  await shows(page, "#test", "true");
  await page.reload();
  await shows(page, ".report");
  assert.equal(await page.locator(".reply").count(), 0);
  const jump = await page.evaluate(async () => {
    const anchor = document.querySelector(".item");
    document.getElementById("chat").scrollTop = 0;
    const { top } = anchor.getBoundingClientRect();
    for (let frames = 0; frames < 3; frames += document.querySelectorAll(".batch").length) {
      await new Promise(requestAnimationFrame);
    }
    return anchor.getBoundingClientRect().top - top;
  });
  assert.ok(Math.abs(jump) < 2, `what was in sight moved by ${jump} pixels`);
  await scrollToTheStart(page);
  await shows(page, ".reply", "One.");
});

test("a shell has a tab with its output, Clear, Kill and Close", async (t) => {
  const args = { name: "server", command: "printf '<b>ready</b>\\nName:'; sleep 600" };
  const replies = [call("use", { tool: "shell_start", args }), "It runs."];
  const { page } = await open(t, { replies, args: () => ["--permissions", "full"] });
  await say(page, "Start the server");
  await page.getByRole("tab", { name: "server" }).click();
  await shows(page, "#shell-lines", "<b>ready</b>");
  await shows(page, "#shell-unfinished", "Name:");
  await press(page, "Clear");
  await lacks(page, "#shell-lines", "ready");
  await press(page, "Kill");
  await lacks(page, "#tabs .running");
  await page.getByRole("tab", { name: "server" }).press("ArrowLeft");
  await shows(page, ".reply", "It runs.");
  await page.getByRole("tab", { name: "server" }).click();
  await press(page, "Close");
  await lacks(page, "#tabs");
});

test("a server that was started with & is running, and can be killed", async (t) => {
  const command = "python3 -c 'import fcntl, time; f = open(\"lock\", \"w\"); fcntl.flock(f, 2); print(1234 * 2, flush=True); time.sleep(600)' &";
  const replies = [call("use", { tool: "shell_start", args: { name: "server", command } }), "It runs."];
  const { page } = await open(t, { replies, args: () => ["--permissions", "full"] });
  await say(page, "Start the server");
  await page.getByRole("tab", { name: "server" }).click();
  await shows(page, "#shell-state", "running in the background");
  await shows(page, "#shell-lines", "2468");
  await press(page, "Kill");
  await lacks(page, "#tabs .running");
  await say(page, `!python3 -c 'import fcntl; fcntl.flock(open("lock"), 2); print(6 * 7)'`);
  await shows(page, ".call .output", "42");
});

test("commands and files are completed, and uploads are attached", async (t) => {
  const { page, scene } = await open(t, { replies: ["I see."] });
  await page.keyboard.type("/hel");
  await shows(page, "[role=option]", "/help");
  await page.keyboard.press("Enter");
  await draftIs(page, "/help ");
  await page.getByLabel("Message", { exact: true }).fill("🙂 What is @tcal");
  await shows(page, "[role=option]", "test_calc.py");
  await page.keyboard.press("Tab");
  await draftIs(page, "🙂 What is @test_calc.py ");

  await page.locator("#picker").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PIXEL });
  await page.evaluate(() => {
    const holding = (name) => {
      const data = new DataTransfer();
      data.items.add(new File([`in ${name}`], name));
      return data;
    };
    dispatchEvent(new DragEvent("drop", { dataTransfer: holding("dropped.txt") }));
    const paste = new ClipboardEvent("paste", { clipboardData: holding("pasted.txt") });
    document.getElementById("draft").dispatchEvent(paste);
  });
  await lacks(page, "#attachments .spinner");
  await page.reload();
  const folder = (await page.locator("#attach[title]").getAttribute("title")).split(" ").at(-1);
  await press(page, `Remove ${folder}/pasted.txt`);
  assert.equal(scene.read(`${folder}/dropped.txt`), "in dropped.txt");
  await press(page, "Send");
  await shows(page, ".user .chip", "dropped.txt");
  await page.waitForFunction(() => document.querySelector(".user img")?.naturalWidth === 1);
  assert.equal(await page.locator("#attachments li").count(), 0);
});

test("on a phone nothing is wider than the screen, and the sidebar is a drawer", async (t) => {
  const device = { viewport: { width: 360, height: 700 }, isMobile: true, hasTouch: true };
  const { page } = await open(t, { device, replies: [{ ...FIX, text: `\`\`\`\n${"wide ".repeat(99)}\n\`\`\`` }] });
  await say(page, "x".repeat(200));
  await press(page, "Send");
  await shows(page, ".question");
  const overflows = (all) => all.filter((one) => one.scrollWidth > one.clientWidth).map(({ id }) => id);
  assert.deepEqual(await page.locator("#main, #chat, #dock").evaluateAll(overflows), []);
  await press(page, "Conversations");
  await page.getByLabel("Theme").selectOption("dark");
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), "dark");
  await page.keyboard.press("Escape");
  await lacks(page, "#sidebar");
  await shows(page, ".question");
});

test("the token is needed and can be kept, and other sites and a busy port are refused", async (t) => {
  const args = (scene) => ["--token-file", join(scene.folder, "token")];
  const { page, scene } = await open(t, { args });
  const token = readFileSync(args(scene)[1], "utf8").trim();
  const status = async (path, headers) => {
    const [response] = await once(get(new URL(path, scene.link), { headers, agent: false }), "response");
    return response.resume().statusCode;
  };
  const authorization = `Bearer ${token}`;
  for (const name of "limits feed command complete conversations conversation unsent restorable shell image upload".split(" ")) {
    assert.equal(await status(`api/${name}`, { authorization: authorization.slice(0, -1) }), 401, name);
  }
  assert.equal(await status("api/limits", { authorization }), 200);
  assert.equal(await status("api/feed", { authorization, origin: "http://127.0.0.1:1" }), 403);
  assert.equal(await status("api/limits", { authorization, host: "other.test" }), 403);
  assert.equal(await status("api/image?name=calc.py", { authorization }), 422);

  await page.getByLabel("Link or token").fill(token);
  await page.keyboard.press("Enter");
  await shows(page, "#welcome");
  const second = scene.spawn(["web", "--port", scene.link.port]);
  assert.match(await textOf(second.stderr), /is in use.*\nhint: .*--port/);

  await scene.stop();
  await shows(page, "#offline");
  await say(page, "/help");
  await shows(page, "#problem", "cannot be reached");
  await draftIs(page, "/help");
  await scene.serve([...args(scene), "--port", scene.link.port]);
  await lacks(page, "#offline");
  await lacks(page, "#problem");
  await page.keyboard.press("Enter");
  await shows(page, ".report", "/undo");
  await say(page, "/quit");
  assert.deepEqual(await scene.exited, [0, null]);
});
