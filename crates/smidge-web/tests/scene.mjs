// The real binary in a scratch folder, and Chromium. `./dev test` sets the variables.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const { chromium } = createRequire(import.meta.url)(process.env.SMIDGE_TEST_PLAYWRIGHT ?? "playwright-core");
const BINARY = process.env.SMIDGE_TEST_BINARY ?? "smidge";

export const BUGGY = "def double(x):\n    return x + 2\n";
export const FIXED = "def double(x):\n    return x * 2\n";

export const call = (tool, args) => ({ calls: [{ tool, args }] });
export const write = (path, content) => call("write", { path, content });
export const FIX = call("edit", { path: "calc.py", old: "x + 2", new: "x * 2" });
/** A reply that keeps the request running. */
export const NEVER = { text: "late", delay_ms: 600_000 };

export const launchBrowser = () =>
  chromium.launch({
    executablePath: process.env.SMIDGE_TEST_CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });

/** A project with one bug, and a model that gives `replies`. */
export class Scene {
  folder = mkdtempSync(join(tmpdir(), "smidge-web-"));
  root = join(this.folder, "project");
  home = join(this.folder, "home");
  #server;

  constructor(replies = []) {
    for (const folder of [this.root, this.home]) mkdirSync(folder);
    this.script(replies);
    writeFileSync(join(this.home, "settings.toml"), 'check = "none"\nformatter = "none"\ntest_first = false\n');
    this.write("calc.py", BUGGY);
    this.write("test_calc.py", "from calc import double\nassert double(5) == 10\n");
  }

  /** Returns the model's name. */
  script(replies, name = "script.json") {
    writeFileSync(join(this.home, name), JSON.stringify(replies));
    return `mock:${join(this.home, name)}`;
  }

  has(path) {
    return existsSync(join(this.root, path));
  }

  git(...args) {
    return execFileSync("git", args, { cwd: this.root, encoding: "utf8" });
  }

  write(path, content, options) {
    writeFileSync(join(this.root, path), content, options);
  }

  read(path) {
    return readFileSync(join(this.root, path), "utf8");
  }

  spawn(args, stderr = "pipe") {
    const env = { ...process.env, SMIDGE_HOME: this.home, SMIDGE_MODEL: `mock:${this.home}/script.json` };
    return spawn(BINARY, args, { cwd: this.root, env, stdio: ["ignore", "pipe", stderr] });
  }

  async serve(args = []) {
    this.#server = this.spawn(["web", ...(args.includes("--port") ? [] : ["--port", "0"]), ...args], "inherit");
    this.exited = once(this.#server, "exit");
    for await (const line of createInterface(this.#server.stdout)) {
      this.link = new URL(line.match(/http\S+/)[0]);
      return;
    }
    throw new Error("smidge ended without printing a link");
  }

  async stop(signal) {
    this.#server?.kill(signal);
    await this.exited;
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

export async function say(page, text, key = "Enter") {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.keyboard.press(key);
}

export const scrollToTheStart = (page, options) =>
  page.waitForFunction(
    () => {
      document.getElementById("chat").scrollTop = 0;
      return document.getElementById("earlier").hidden;
    },
    null,
    options,
  );
