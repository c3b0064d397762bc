// What a user does in the page, and sees there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before } from "node:test";

import { Scene, launchBrowser } from "./scene.mjs";

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

/** The test fails if a script throws, or the page breaks its own policy. */
export async function open(t, { replies, args = () => [], device } = {}) {
  const scene = new Scene(replies);
  const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"], ...device });
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  t.after(async () => {
    if (!t.passed) t.diagnostic(await context.pages()[0]?.locator("body").innerText());
    await context.close();
    await scene.remove();
    assert.deepEqual(faults, []);
  });
  await scene.serve(args(scene));
  const page = await context.newPage();
  await page.goto(scene.link.href);

  const tokenFile = join(scene.folder, "kept-token");
  scene.write("../kept-token", scene.link.hash.slice("#token=".length), { mode: 0o600 });
  /** Ends smidge, and starts another for the same page. */
  async function restart(signal) {
    await scene.stop(signal);
    await shows(page, "#offline");
    await scene.serve([...args(scene), "--port", scene.link.port, "--token-file", tokenFile]);
    await lacks(page, "#offline");
  }
  return { scene, page, context, restart };
}

export const UNASKED = () => ["--permissions", "workspace"];

export const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const lacks = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "hidden" });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).last().click();
export const turnsEnded = (page, count) => page.locator(".result").nth(count - 1).waitFor();
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());
export const draftIs = (page, text) =>
  page.waitForFunction((text) => document.getElementById("draft").value === text, text);

export async function attach(page, name, text) {
  await page.locator("#picker").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await shows(page, "#attachments li:has(button)", name);
}
