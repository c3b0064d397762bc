// Runs attempts at one module, each in a process of its own, and says what each gave and which lines it ran.
// It reads a JSON order on its input.
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const MILLISECONDS_FOR_ONE = 2000;

// This runs in the child. Without a call, it gives the ways to reach what the module exports.
async function execute({ file, isModule, steps, call, bound }) {
  const { inspect, isDeepStrictEqual } = require("node:util");
  const url = require("node:url").pathToFileURL(file).href;
  const session = new (require("node:inspector").Session)();
  const post = (method, options) => new Promise((done) => session.post(method, options, (_, it) => done(it)));
  session.connect();
  await post("Profiler.enable");
  await post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  const exported = isModule ? await import(url) : require(file);
  if (!call) {
    const stem = require("node:path").parse(file).name.replace(/\W/g, "_");
    const own = (value) => (typeof value === "function" && !["default", "exports"].includes(value.name) && value.name);
    const members = Object.entries(exported).flatMap(([key, value]) => [
      [own(value), key],
      [key === "default" ? stem : key, key],
    ]);
    const whole = typeof exported === "function" ? [[own(exported) || stem, ""]] : [];
    const keys = [...members, ...whole].filter(([name]) => name && /^[\w$]+$/.test(name));
    const methods = keys.flatMap(([name, key]) => {
      const { prototype } = (key ? exported[key] : exported) ?? {};
      const all = Object.entries(Object.getOwnPropertyDescriptors(prototype ?? {}));
      return all.flatMap(([method, { value }]) => (own(value) ? [[own(value), `${name}.${method}`]] : []));
    });
    return { keys, names: Object.fromEntries([...methods, ...keys.map(([name]) => [name, name])]) };
  }

  // What rests on the clock or on chance may pass all day, and fail tomorrow.
  Date.now = Math.random = () => process.exit();
  const construct = (target, values, kind) => (values.length ? Reflect.construct(target, values, kind) : process.exit());
  globalThis.Date = new Proxy(Date, { construct });

  await post("Profiler.takePreciseCoverage");
  const source = require("node:fs").readFileSync(file, "utf8");
  const run = new Function(...bound.map(([name]) => name), `${steps.join("\n")}\n;return () => (${call})`);
  const last = run(...bound.map(([, key]) => (key ? exported[key] : exported)));
  let outcome;
  try {
    const value = last();
    if (typeof value === "function" || value instanceof Promise) return null;
    const shown = (it) => inspect(it, { depth: 8, compact: 8, breakLength: Infinity });
    outcome = { call: `JSON.stringify(${call})`, value: shown(JSON.stringify(value)) };
    try {
      if (isDeepStrictEqual(eval(`(${shown(value)})`), value)) outcome = { call, value: shown(value) };
    } catch {}
  } catch (error) {
    const frame = error.stack.split("\n").find((it) => /^\s+at /.test(it));
    const line = source.split("\n")[frame.match(/:(\d+):\d+\)?$/)[1] - 1];
    if (!(frame.includes(file) || frame.includes(url)) || !/\bthrow\b/.test(line)) return null;
    outcome = { call, raises: error.name };
  }
  if (outcome.value?.includes(process.cwd())) return null;

  const { result } = await post("Profiler.takePreciseCoverage");
  const counts = new Uint32Array(source.length);
  // An inner range comes after the one that holds it.
  const ranges = result.filter((it) => it.url === url).flatMap((it) => it.functions.flatMap((it) => it.ranges));
  for (const { count, startOffset, endOffset } of ranges) counts.fill(count, startOffset, endOffset);
  const starts = [...source.matchAll(/(?<=^|\n)[ \t}]*/g)].map((it) => it.index + it[0].length);
  return { ...outcome, lines: starts.flatMap((at, index) => (counts[at] ? [index + 1] : [])) };
}

function inChild(job) {
  const tell = `(it) => { require("node:fs").writeSync(3, JSON.stringify(it)); process.exit() }`;
  const script = `(${execute})(${JSON.stringify(job)}).then(${tell})`;
  const options = { stdio: ["ignore", "ignore", "pipe", "pipe"], timeout: MILLISECONDS_FOR_ONE, killSignal: "SIGKILL" };
  const { output, status, stderr } = spawnSync(process.execPath, ["-e", script], options);
  if (status !== 0 && !job.call) throw new Error(stderr);
  return status === 0 ? JSON.parse(String(output[3]) || "null") : null;
}

const order = JSON.parse(fs.readFileSync(0, "utf8"));
const file = fs.realpathSync(order.path);
const source = fs.readFileSync(file);
const isModule = file.endsWith(".mjs") || /^export\b/m.test(source);
const { keys, names } = inChild({ file, isModule });
const place = JSON.stringify(path.relative(path.dirname(order.tests), file).replace(/^(?!\.\.)/, "./")).replaceAll('"', "'");
const loaded = order.tests_are_module ? `(await import(${place}))${isModule ? "" : ".default"}` : `require(${place})`;

function attempt({ steps, call, fault }) {
  const code = [...steps, call].join("\n");
  const words = code.match(/(?<![.\w$])[\w$]+/g) ?? [];
  const isDeclared = (name) => [...code.matchAll(/\b(?:const|let|var|function) ([\w$]+)/g)].some((it) => it[1] === name);
  const bound = [...new Map(keys)].filter(([name]) => words.includes(name) && !isDeclared(name));
  // Beside the module, so that its own imports hold.
  const broken = path.join(path.dirname(file), `smidge-broken-${path.basename(file)}`);
  if (fault) {
    fs.writeFileSync(broken, Buffer.concat([source.subarray(0, fault[0]), Buffer.from(fault[2]), source.subarray(fault[1])]));
  }
  const outcome = inChild({ file: fault ? broken : file, isModule, steps, call, bound });
  fs.rmSync(broken, { force: true });
  return outcome && { ...outcome, setup: bound.map(([name, key]) => `const ${name} = ${loaded}${key && `.${key}`}`) };
}

const end = Date.now() + 1000 * order.seconds;
const outcomes = [];
for (const it of order.attempts) if (Date.now() < end) outcomes.push(attempt(it));
console.log("smidge-outcomes", JSON.stringify({ names, outcomes }));
