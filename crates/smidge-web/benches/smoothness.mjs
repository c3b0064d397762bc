// Times the page with a long conversation and with a command that prints a great deal.
// usage: node smoothness.mjs [MESSAGES [MEGABYTES]], with the variables in docs/dev/front-ends.md

import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { Scene, call, launchBrowser, say, scrollToTheStart } from "../tests/scene.mjs";

const [messages = 5000, megabytes = 100] = process.argv.slice(2).map(Number);
const REPLY = "It **doubles** its argument:\n\n```python\ndef double(x):\n    return x * 2\n```\n\n- one\n- two";
const FLOOD = `yes 'a line of fifty bytes, as a build would print it.' | head -c ${megabytes}000000`;

/** Runs one request, and repeats its entries in the session's file. */
async function storeLongConversation(scene) {
  await once(scene.spawn(["-p", "What does calc.py do?"], "ignore"), "exit");
  const folder = join(scene.home, "sessions");
  const file = join(folder, readdirSync(folder, { recursive: true }).find((name) => name.endsWith(".jsonl")));
  const [header, ...turn] = readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
  const entries = Array.from({ length: (messages / 2) * turn.length }, (_, at) => ({
    ...turn[at % turn.length],
    id: at + 1,
    parent: at || null,
    requests: Math.floor(at / turn.length) + 1,
  }));
  writeFileSync(file, [header, ...entries].map((line) => `${JSON.stringify(line)}\n`).join(""));
}

/** Types until `isDone`, and reports the time from each key to the end of the next frame. */
async function timeKeys(label, page, isDone) {
  await page.locator("#draft").focus();
  await page.evaluate(() => {
    window.delays = [];
    window.onkeydown = ({ timeStamp }) =>
      requestAnimationFrame(() => setTimeout(() => window.delays.push(performance.now() - timeStamp)));
  });
  for (let keys = 0; !(await isDone(keys)); keys++) await page.keyboard.type("a", { delay: 40 });
  const delays = (await page.evaluate(() => window.delays)).toSorted((one, other) => one - other);
  const at = (share) => delays[Math.floor((delays.length - 1) * share)].toFixed(0);
  console.log(`${label}: key to paint ${at(0.5)} ms median, ${at(0.95)} ms at 95%, ${at(1)} ms at most`);
}

async function time(label, work) {
  const began = performance.now();
  await work();
  console.log(`${label}: ${(performance.now() - began).toFixed(0)} ms`);
}

async function longConversation(page) {
  const scene = new Scene([REPLY]);
  await storeLongConversation(scene);
  await scene.serve();
  await page.goto(scene.link.href);
  const lastReply = page.locator(".reply").last();
  await page.locator(".open").waitFor();
  await time(`opening ${messages} messages`, () => page.locator(".open").click().then(() => lastReply.waitFor()));
  await time("reloading the page", () => page.reload().then(() => lastReply.waitFor()));
  await timeKeys("at the end", page, (keys) => keys === 40);
  await time("scrolling back to the first", () => scrollToTheStart(page, { timeout: 0 }));
  await timeKeys("with all loaded", page, (keys) => keys === 40);
  await scene.remove();
}

async function flood(page) {
  const start = call("use", { tool: "shell_start", args: { name: "flood", command: `sleep 1; ${FLOOD}` } });
  const scene = new Scene([start, "It runs."]);
  await scene.serve(["--permissions", "full"]);
  await page.goto(scene.link.href);
  await say(page, "Start the build");
  await page.getByRole("tab", { name: "flood" }).click();
  await page.locator("#shell-lines pre").first().waitFor({ state: "attached" });
  const hasEnded = () => page.evaluate(() => !document.querySelector("#tabs .running"));
  await time(`printing ${megabytes} MB`, () => timeKeys("while a shell's tab floods", page, hasEnded));
  await say(page, `!${FLOOD}`);
  const hasReturned = () => page.evaluate(() => document.querySelectorAll(".call:not(.live)").length === 2);
  await time("the same as a !command", () => timeKeys("while it runs", page, hasReturned));
  await scene.remove();
}

const browser = await launchBrowser();
for (const measure of [longConversation, flood]) await measure(await browser.newPage());
await browser.close();
