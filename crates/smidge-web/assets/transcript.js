// The conversation. It holds the latest items, and as many earlier ones as the user scrolls to.

import { showImage } from "./attachments.js";
import { Tail, byId, make, morph, parse, targetOf } from "./dom.js";
import { askForEarlier } from "./server.js";

/** @import { Drawn } from "./server.js" */

/** While the user follows the end, older items than these are let go. */
const MOST_KEPT = 300;

const scroller = byId("chat");
const list = byId("items");
const earlier = byId("earlier");
const tail = new Tail(scroller, list);
/** @type {Map<number, Drawn & {element: HTMLElement}>} */
const shown = new Map();
/** @type {WeakMap<Element, string | null>} */
const sources = new WeakMap();
let newest = 0;

/** @param {Element | null} element */
export const idOf = (element) => Number(element?.getAttribute("data-id") ?? NaN);

/** @param {Element} element */
export const sourceOf = (element) => sources.get(element) ?? "";

/** What the user has sent, oldest first. */
export const requests = () => [...list.querySelectorAll(".user")].map(sourceOf);

/** @param {Element} element */
export const isInLastRequest = (element) => !(idOf([...list.querySelectorAll(".user")].at(-1) ?? null) > idOf(element));

export const followTheEnd = () => tail.follow();

/**
 * Gives an item's element what its markup lacks: the pictures, and the text to copy.
 * @param {HTMLElement} element
 * @param {Drawn} item
 */
export function fill(element, { source }) {
  for (const image of element.querySelectorAll("img")) showImage(image, image.dataset.path ?? "");
  sources.set(element, source);
  return element;
}

/**
 * Returns the item's element, which is in the list already if the item was.
 * @param {Drawn} item
 */
function draw(item) {
  const known = shown.get(item.id);
  const element = known?.element ?? parse(item.html);
  if (known?.html !== item.html) {
    if (known) morph(element, parse(item.html));
    fill(element, item);
  }
  shown.set(item.id, { ...item, element });
  return element;
}

/** @param {Element} element */
function drop(element) {
  const parent = element.parentElement;
  shown.delete(idOf(element));
  element.remove();
  if (parent !== list && !parent?.firstChild) parent?.remove();
}

const first = () => list.querySelector(".item");

function drawWelcome() {
  byId("welcome").hidden = !earlier.hidden || list.querySelector(".user") !== null;
}

/**
 * After a lost connection most items are the same, and those stay as the user left them.
 * @param {Drawn[]} items
 * @param {boolean} hasEarlier
 */
export function showLatest(items, hasEarlier) {
  // A new server may use an id again, for another item.
  const wanted = new Map(items.map(({ id, html }) => [id, html]));
  for (const [id, { element, html }] of shown) {
    if (!wanted.has(id) || (wanted.get(id) !== html && !element.matches(".live"))) drop(element);
  }
  const isAnother = shown.size === 0;
  /** @type {HTMLElement | null} */
  let next = null;
  for (const element of items.map(draw).toReversed()) {
    if (!element.isConnected) (next?.parentElement ?? list).insertBefore(element, next);
    next = element;
  }
  newest = items.at(-1)?.id ?? 0;
  offerEarlier(hasEarlier);
  drawWelcome();
  if (isAnother) tail.follow();
}

/** @param {Drawn[]} items */
export function showChanged(items) {
  for (const item of items) {
    const known = shown.get(item.id);
    if (known && !item.html) drop(known.element);
    else if (known) draw(item);
    else if (item.html && item.id > newest) list.append(draw(item));
    newest = Math.max(newest, item.id);
  }
  for (let oldest; tail.isFollowing && shown.size > MOST_KEPT && (oldest = first()); ) {
    drop(oldest);
    earlier.hidden = false;
  }
  drawWelcome();
  if (tail.isFollowing) tail.follow();
}

/**
 * @param {number} before
 * @param {Drawn[]} items
 * @param {boolean} hasEarlier
 */
export function showEarlier(before, items, hasEarlier) {
  const anchor = first();
  if (!anchor || idOf(anchor) !== before) return;
  const { top } = anchor.getBoundingClientRect();
  const batch = make("div", { className: "batch" }, ...items.map(draw));
  list.prepend(batch);
  offerEarlier(hasEarlier);
  scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  // Now that its height is known, the browser can pass over it while it is out of sight.
  batch.style.containIntrinsicHeight = `auto ${batch.getBoundingClientRect().height}px`;
  batch.style.contentVisibility = "auto";
}

const wantEarlier = () => askForEarlier(idOf(first()));
const nearTheTop = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && wantEarlier(), {
  root: scroller,
  rootMargin: "600px",
});

/** @param {boolean} hasEarlier */
function offerEarlier(hasEarlier) {
  earlier.hidden = !hasEarlier;
  // Observing afresh reports the button again if it is still in sight.
  nearTheTop.disconnect();
  nearTheTop.observe(earlier);
}

earlier.addEventListener("click", wantEarlier);
byId("latest").addEventListener("click", followTheEnd);
tail.addEventListener("change", () => (byId("latest").hidden = tail.isFollowing));
list.addEventListener("click", (event) => {
  targetOf(event, "img")?.classList.toggle("enlarged");
  // What the user unfolds should stay where they are looking.
  if (targetOf(event, "summary, img")) tail.isFollowing = false;
});
