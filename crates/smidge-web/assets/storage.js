// Keeps a text of any size for all tabs. What is too long for localStorage goes into IndexedDB.

import { storageKey } from "./dom.js";

/** How localStorage's entry begins when the text is in the database. */
const ELSEWHERE = "\0";
const TEXTS = "texts";

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function texts() {
  database ??= finished(
    Object.assign(indexedDB.open(storageKey(TEXTS)), {
      /** @this {IDBOpenDBRequest} */
      onupgradeneeded() {
        this.result.createObjectStore(TEXTS);
      },
    }),
  );
  return (await database).transaction(TEXTS, "readwrite").objectStore(TEXTS);
}

/**
 * @param {string} key
 * @param {string} text
 */
export async function keep(key, text) {
  const wasLong = localStorage.getItem(key)?.startsWith(ELSEWHERE);
  try {
    localStorage.setItem(key, text);
  } catch {
    const written = texts().then((store) => finished(store.put(text, key)));
    // Other tabs hear only of an entry that differs from the last.
    localStorage.setItem(key, `${ELSEWHERE}${performance.now()}`);
    await written;
    return;
  }
  if (wasLong) (await texts()).delete(key);
}

/**
 * @param {string} key
 * @returns {Promise<string>}
 */
export async function kept(key) {
  const entry = localStorage.getItem(key) ?? "";
  return entry.startsWith(ELSEWHERE) ? ((await finished((await texts()).get(key))) ?? "") : entry;
}
