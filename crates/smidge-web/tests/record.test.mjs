// The page, the disk and the model agree on what has happened.

import assert from "node:assert/strict";
import { test } from "node:test";

import { puppet } from "./puppet.mjs";
import { BUGGY, FIX, FIXED, NEVER, call, say, write } from "./scene.mjs";
import { UNASKED, attach, clipboard, lacks, open, press, shows, turnsEnded } from "./user.mjs";

const fenced = (code) => `\`\`\`python\n${code}\`\`\``;
const markup = (page, list) => page.locator(`${list} .item`).evaluateAll((all) => all.map((one) => one.innerHTML));

test("in guided mode the model gets an upload and an ignored file, and a missing one is named", async (t) => {
  const model = await puppet(t, ({ messages, answer }) => {
    const words = JSON.stringify(messages).match(/marmalade|quince/g) ?? [];
    answer(words.length > 0 ? `It says ${[...new Set(words)].toSorted().join(" and ")}.` : "");
  });
  const { page, scene } = await open(t, { args: () => [...model.args(), "--mode", "guided"] });
  scene.git("init", "-q");
  scene.write(".gitignore", "*.log\n");
  scene.write("run.log", "quince\n");
  await attach(page, "résumé.txt", "marmalade\n");
  await say(page, "What do the attached file, @run.log and @lost.txt say?");
  await shows(page, ".reply, .result", "It says marmalade and quince.");
  await shows(page, ".user .chip", "résumé.txt");
  await shows(page, ".note", "lost.txt is not attached");
});

test("a reopened conversation is the live one, and a kill shows", async (t) => {
  const model = await puppet(t);
  const { page, restart } = await open(t, { args: model.args });
  await say(page, "Change calc.py");
  (await model.asked()).call(call("edit", { path: "calc.py", old: "class Missing(Base):", new: "" }));
  (await model.asked()).call(FIX);
  (await model.asked()).speak("Half a rep");
  await shows(page, ".reply.live");
  await press(page, "Stop");
  await turnsEnded(page, 1);
  for (const part of [".call [aria-label=failed]", ".changes ins .keyword", ".reply"]) await shows(page, part);
  const live = await markup(page, "#items");

  await restart();
  await shows(page, "#welcome");
  await page.locator(".open").click();
  await turnsEnded(page, 1);
  assert.deepEqual(await markup(page, "#items"), live);

  await say(page, "What else?");
  await model.asked();
  await restart("SIGKILL");
  await shows(page, "#welcome");
  await page.locator(".open").click();
  await shows(page, ".note .bad", "Interrupted");
  await lacks(page, "#doing");
});

test("the model is told that a request was cancelled or broke off", async (t) => {
  const model = await puppet(t);
  const { page } = await open(t, { args: model.args });
  /** What stands between two requests. */
  const between = ({ messages }, ...texts) => {
    const [from, to] = texts.map((text) => messages.findIndex(({ content }) => content?.includes(text)));
    assert.equal(messages[from + 1]?.role, "assistant");
    return JSON.stringify(messages.slice(from + 1, to + 1));
  };
  await say(page, "Delete all the tests");
  await model.asked();
  await press(page, "Stop");
  await turnsEnded(page, 1);
  await say(page, "What is a kumquat?");
  const second = await model.asked();
  assert.match(between(second, "Delete all the tests", "kumquat"), /cancelled/);
  second.refuse(401);
  await turnsEnded(page, 2);
  await say(page, "What is a medlar?");
  assert.match(between(await model.asked(), "kumquat", "medlar"), /interrupted/);
});

for (const action of ["Edit", "Regenerate", "Delete"]) {
  test(`${action} on a running request offers every file, also one that changes meanwhile`, async (t) => {
    const model = await puppet(t);
    const { page, scene } = await open(t, { args: model.args });
    await say(page, "Change two files");
    (await model.asked()).call(FIX);
    const second = await model.asked();
    await press(page, action);
    await shows(page, "#restorable", "calc.py");
    second.call(write("new.txt", "new\n"));
    await model.asked();
    await page.locator("#confirm-yes").click();
    await shows(page, "#restorable", "new.txt");
    assert.deepEqual(await page.locator("#restorable li").allTextContents(), ["calc.py", "new.txt"]);
    await page.getByLabel("Restore these files too").check();
    await page.locator("#confirm-yes").click();
    await lacks(page, ".call");
    assert.deepEqual([scene.read("calc.py"), scene.has("new.txt")], [BUGGY, false]);
  });
}

test("a steer differs from a queued message, and is deleted without its request", async (t) => {
  const model = await puppet(t);
  const { page } = await open(t, { args: model.args });
  await say(page, "What is in calc.py?");
  const first = await model.asked();
  await say(page, "Be brief");
  await say(page, "Never mind this", "Alt+Enter");
  await shows(page, "#queue .steer", "SteeringBe brief");
  await shows(page, "#queue li:not(.steer)", "QueuedNever mind this");
  await press(page, "Remove “Never mind this”");
  await lacks(page, "#queue li", "Never mind");
  first.call(call("read", { path: "calc.py" }));
  (await model.asked()).answer("A function.");
  await turnsEnded(page, 1);

  await press(page.locator(".user:has(.steer)"), "Delete");
  await press(page.getByRole("dialog"), "Delete");
  await lacks(page, ".reply");
  await shows(page, ".call", "calc.py");
  assert.deepEqual(await page.locator(".bubble").allTextContents(), ["What is in calc.py?"]);
});

test("/diff shows the whole of what /commit takes", async (t) => {
  const { page, scene } = await open(t, { args: UNASKED });
  scene.git("init", "-q");
  scene.git("config", "user.name", "Tester");
  scene.git("config", "user.email", "tester@mail.test");
  scene.git("add", ".");
  scene.git("commit", "-qm", "Begin");
  const many = "for n in $(seq 45); do echo pass > n$n.py; done";
  await say(page, `!rm calc.py; chmod +x test_calc.py; : > empty; printf '\\0\\1' > blob; ${many}`);
  await say(page, "/diff");
  const file = (path) => page.locator(".changes .diff", { has: page.getByText(path, { exact: true }) });
  await shows(file("calc.py"), "del .keyword", "def");
  await shows(file("n45.py"), "ins .keyword", "pass");
  await shows(file("test_calc.py"), ".row", "100755");
  await shows(file("empty"), ".row", "empty");
  await shows(file("blob"), ".row", /binary/i);
  const shown = await page.locator(".changes .subject").allTextContents();
  assert.equal(shown.length, 49);

  await say(page, "/commit Take it all");
  await shows(page, ".call:has([aria-label=done])", "git_commit");
  const taken = scene.git("diff", "--name-only", "--no-renames", "HEAD~").trim().split("\n");
  assert.deepEqual(taken.toSorted(), shown.toSorted());
});

test("Read only holds at once in a running request", async (t) => {
  const model = await puppet(t);
  const { page, scene } = await open(t, { args: model.args });
  await say(page, "Change calc.py");
  const first = await model.asked();
  await page.getByLabel("Permissions").selectOption("read-only");
  await shows(page, ".note", "Permissions are now read-only");
  first.call(FIX);
  await shows(page, ".call [aria-label=failed]");
  assert.equal(scene.read("calc.py"), BUGGY);
});

test("half a reply and the notice of its retry are gone once the retry works", async (t) => {
  const model = await puppet(t);
  const { page } = await open(t, { args: model.args });
  await say(page, "How do I clean up?");
  const first = await model.asked();
  first.speak("Run this: rm -rf ./build/ca");
  await shows(page, ".reply.live", "build/ca");
  first.hangUp();
  (await model.asked()).answer("Run this: make clean");
  await turnsEnded(page, 1);
  assert.doesNotMatch(await page.locator("#items").textContent(), /build\/ca|retry/);
  await press(page.locator(".reply"), "Copy");
  assert.equal(await clipboard(page), "Run this: make clean");
});

test("after the server has died, “try again” goes on with the same test", async (t) => {
  const model = await puppet(t, ({ messages, answer }) => {
    answer(messages[0].content.includes("retry") && messages.at(-1).content.includes("try again") ? "retry" : "");
  });
  const args = () => [...model.args(), "--mode", "tools"];
  const { page, scene } = await open(t, { args });
  await say(page, "/test python3 test_calc.py");
  await say(page, "Fix the failing test", "Alt+Enter");
  (await model.asked()).call(call("edit", { path: "calc.py", old: "x + 2", new: "x * 3" }));
  (await model.asked()).refuse(401);
  await shows(page, ".outcome", "Not done");
  await say(page, "try again");
  (await model.asked()).call(call("edit", { path: "calc.py", old: "x * 3", new: "x * 2" }));
  (await model.asked()).answer("Fixed.");
  await shows(page, ".outcome", "Verified");
  assert.equal(scene.read("calc.py"), FIXED);
});

test("a guided fix that is refused with a reason is tried again", async (t) => {
  const summed = "def double(x):\n    return sum([x, x])\n";
  const model = await puppet(t, ({ messages, answer }) => {
    const asked = JSON.stringify(messages);
    answer(asked.includes("def double") ? fenced(asked.includes("use sum()") ? summed : FIXED) : "");
  });
  const args = () => [...model.args().slice(0, -2), "--mode", "guided"];
  const { page, scene } = await open(t, { args });
  await say(page, "/test python3 test_calc.py");
  await say(page, "Fix the failing test", "Alt+Enter");
  await press(page, "Always allow every guided call");
  await shows(page, ".question ins");
  await page.getByLabel("Reason to refuse").fill("use sum()");
  await page.keyboard.press("Enter");
  await shows(page, ".question ins", "sum([x, x])");
  await press(page, "Allow");
  await shows(page, ".outcome", "Verified");
  assert.equal(scene.read("calc.py"), summed);
  assert.doesNotMatch(await page.locator("#items").textContent(), /hint:/);
});

test("an earlier conversation is read while a request runs, and a title follows an edit", async (t) => {
  const { page } = await open(t, { replies: ["One.", "Uno.", NEVER] });
  await say(page, "What is first?");
  await turnsEnded(page, 1);
  await press(page, "Edit");
  await page.getByLabel("New message").fill("What is primero?");
  await press(page.getByRole("dialog"), "Send");
  await shows(page, ".reply", "Uno.");
  await turnsEnded(page, 1);
  await shows(page, ".open", "What is primero?");
  const live = await markup(page, "#items");
  await press(page, "New conversation");
  await shows(page, "#welcome");
  await say(page, "What is second?");
  await shows(page, "#conversations [aria-current]", "What is second?");

  const earlier = page.locator(".open", { hasText: "primero" });
  await earlier.click();
  await press(page.locator("#reader .reply"), "Copy");
  assert.equal(await clipboard(page), "Uno.");
  assert.equal((await markup(page, "#reader")).length, live.length);
  await page.keyboard.press("Escape");
  await lacks(page, "#reader");
  await say(page, "Still there?", "Alt+Enter");
  await shows(page, "#queue", "Still there?");
  await earlier.click();
  await press(page, "Go on here");
  await shows(page, "#items .reply", "Uno.");
});

test("models have their own names, and one that the server does not list is refused", async (t) => {
  const model = await puppet(t);
  const { page, scene } = await open(t, { args: model.args });
  await say(page, "/model openai:nonsense");
  await shows(page, ".note .bad", /lists no model `nonsense`.*it has puppet/s);
  for (const name of ["one.json", "two.json"]) {
    await say(page, `/model ${scene.script([], name)}`);
    await shows(page, "#model", `mock:${name}`);
  }
});
