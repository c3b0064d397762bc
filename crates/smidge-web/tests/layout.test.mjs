// Where things stand on the screen, and how the controls take keys.

import assert from "node:assert/strict";
import { test } from "node:test";

import { NEVER, say, write } from "./scene.mjs";
import { clipboard, lacks, open, press, shows, turnsEnded } from "./user.mjs";

/** Which way an element's first line runs, by where its first and last characters stand. */
function direction(element) {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const [first, last] = [texts.firstChild(), (texts.currentNode = element) && texts.lastChild()];
  const left = (node, at) => {
    const range = new Range();
    range.setStart(node, at);
    range.setEnd(node, at + 1);
    return range.getBoundingClientRect().left;
  };
  return left(first, 0) < left(last, last.data.trimEnd().length - 1) ? "ltr" : "rtl";
}

test("each block runs in its own direction, and code is left to right and copied exactly", async (t) => {
  const code = 'say("שלום\u200f")\n';
  const blocks = ["مرحبا\u200f with `f(x):` hello!", "```python\ndef greet(name):\n```", "Then שלום!", "- שלום hello!\n- Hello שלום!"];
  const text = [...blocks, `\`\`\`\n${code}\`\`\``].join("\n\n");
  const { page } = await open(t, { replies: [text] });
  await say(page, "What is a greeting?");
  await turnsEnded(page, 1);
  const directions = async (selector) =>
    Promise.all((await page.locator(`.reply ${selector}`).all()).map((one) => one.evaluate(direction)));
  assert.deepEqual(await directions("p"), ["rtl", "ltr"]);
  assert.deepEqual(await directions("li"), ["rtl", "ltr"]);
  assert.deepEqual(await directions("code"), ["ltr", "ltr", "ltr"]);
  assert.match(await page.locator(".reply p").first().textContent(), /^مرحبا\u200f /);
  await shows(page, ".reply pre", "\\u{200f}");
  await press(page, "Copy the code");
  assert.equal(await clipboard(page), code);
  await press(page.locator(".reply"), "Copy");
  assert.equal(await clipboard(page), text);
});

for (const viewport of [{ width: 390, height: 664 }, { width: 320, height: 568 }]) {
  test(`every button is on a screen ${viewport.width} px wide while a request runs`, async (t) => {
    const device = { viewport, isMobile: true, hasTouch: true };
    const { page } = await open(t, { device, replies: [write("long.txt", "line\n".repeat(99)), NEVER] });
    const outOfReach = () =>
      page.locator(":is(#top, #dock) :is(button, select):visible").evaluateAll((all, { width, height }) => {
        const isInReach = (one) => {
          const box = one.getBoundingClientRect();
          const isInside = box.left >= 0 && box.top >= 0 && box.right <= width && box.bottom <= height;
          return isInside && one.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
        };
        return all.filter((one) => !isInReach(one)).map((one) => one.id || one.textContent);
      }, viewport);
    await say(page, "Write long.txt");
    await press(page, "Send");
    await shows(page, ".question");
    await page.getByLabel("Message", { exact: true }).fill("more\n".repeat(30));
    await shows(page, "#enqueue");
    assert.deepEqual(await outOfReach(), []);

    await press(page, "Allow");
    await press(page, "Queue");
    await shows(page, "#queue li");
    await page.getByLabel("Message", { exact: true }).fill("more\n".repeat(30));
    await shows(page, "#doing");
    assert.deepEqual(await outOfReach(), []);
  });
}

test("arrow keys choose no permissions, and turning the sandbox off is confirmed", async (t) => {
  const { page } = await open(t);
  await shows(page, "#welcome");
  const choose = async (...keys) => {
    for (const key of keys) await page.getByLabel("Permissions").press(key);
  };
  await choose("ArrowDown", "ArrowDown", "n");
  await shows(page, "#choosing");
  await choose("Escape", "End", "Enter");
  await shows(page, "#confirm", "Turn the sandbox off?");
  await page.keyboard.press("Enter");
  await lacks(page, "#confirm");
  await choose("ArrowUp", "Enter");
  await shows(page, ".note", "now read-only");
  await page.getByLabel("Permissions").selectOption("full");
  await press(page, "Turn it off");
  await shows(page, ".note", "now full");
  assert.deepEqual(await page.locator(".bubble").allTextContents(), ["/permissions read-only", "/permissions full"]);
});
