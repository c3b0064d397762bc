// Nothing that the user has written is lost.

import assert from "node:assert/strict";
import { test } from "node:test";

import { puppet } from "./puppet.mjs";
import { FIX, say } from "./scene.mjs";
import { attach, draftIs, lacks, open, press, shows, turnsEnded } from "./user.mjs";

const INTERRUPTIONS = {
  "a stop": ({ page }) => press(page, "Stop"),
  "going back": async ({ page }) => {
    await press(page, "Delete");
    await press(page.getByRole("dialog"), "Delete");
  },
  "a new conversation": ({ page }) => press(page, "New conversation"),
  "a restart": ({ restart }) => restart(),
  "a kill": ({ restart }) => restart("SIGKILL"),
};

for (const [name, interrupt] of Object.entries(INTERRUPTIONS)) {
  test(`waiting messages and their files return to the draft after ${name}`, async (t) => {
    const model = await puppet(t);
    const opened = await open(t, { args: model.args });
    const { page } = opened;
    await say(page, "What is slow?");
    await model.asked();
    await say(page, "A steer");
    await attach(page, "notes.txt", "notes\n");
    await say(page, "Later", "Alt+Enter");
    await shows(page, "#queue", /Later.*notes.txt/);
    await page.keyboard.type("Unfinished");
    await interrupt(opened);
    await draftIs(page, "A steer\nLater\nUnfinished");
    await shows(page, "#attachments", "notes.txt");
    await lacks(page, "#queue");
  });
}

test("a draft that is too large to send survives, also a reload, and its refusal passes", async (t) => {
  const { page } = await open(t);
  const length = 6 << 20;
  const hasLength = () => page.waitForFunction((it) => document.getElementById("draft").value.length === it, length);
  // Laying it out would take the browser most of a minute.
  await page.addInitScript(() => addEventListener("DOMContentLoaded", () => (document.getElementById("draft").hidden = true)));
  await page.reload();
  await shows(page, "#welcome");
  await page.locator("#draft").evaluate((draft, length) => {
    draft.value = "x".repeat(length);
    draft.dispatchEvent(new Event("input"));
  }, length);
  await press(page, "Send");
  await shows(page, ".note .bad", "larger than 4 MiB");
  await hasLength();
  // A read waits for the write before it.
  await page.evaluate(async () => void (await (await import("./storage.js")).kept("smidge:/:draft")));
  await page.reload();
  await hasLength();

  await page.locator("#draft").evaluate((draft) => Object.assign(draft, { value: "", hidden: false }));
  await say(page, "/stats");
  await lacks(page, ".note .bad");
});

test("a reason and a rewrite return to the draft after Esc", async (t) => {
  const { page } = await open(t, { replies: [FIX] });
  await say(page, "Change calc.py");
  await page.getByLabel("Reason to refuse").fill("Not so");
  await page.keyboard.press("Escape");
  await turnsEnded(page, 1);
  await draftIs(page, "Not so");

  for (const rewrite of ["Change calc.py", "Change it well"]) {
    await press(page, "Edit");
    await page.getByLabel("New message").fill(rewrite);
    await page.keyboard.press("Escape");
    await lacks(page, "#confirm");
  }
  await draftIs(page, "Change it well\nNot so");
});

test("a file that is attached before a !command stays attached", async (t) => {
  const { page } = await open(t);
  await attach(page, "notes.txt", "notes\n");
  await say(page, "!echo $((6 * 7))");
  await shows(page, ".call .output", "42");
  await shows(page, "#attachments", "notes.txt");
  assert.equal(await page.locator("#draft").inputValue(), "");
});

test("a command that comes back does not take a message for its own", async (t) => {
  const model = await puppet(t);
  const { page } = await open(t, { args: model.args });
  await say(page, "What is slow?");
  await model.asked();
  await say(page, "!echo hi", "Alt+Enter");
  await say(page, "touch up the docs", "Alt+Enter");
  await shows(page, "#queue", "touch up");
  await press(page, "Stop");
  await draftIs(page, "touch up the docs\n!echo hi");
});
