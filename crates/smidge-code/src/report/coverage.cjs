// Prints V8's coverage of the files under the working folder, line by line, in the form of Go's.
const { readFileSync, readdirSync } = require("node:fs");
const { join, relative } = require("node:path");
const { fileURLToPath } = require("node:url");

const folder = process.argv[2];
for (const name of readdirSync(folder)) {
  for (const { url, functions } of JSON.parse(readFileSync(join(folder, name), "utf8")).result) {
    const path = url.startsWith("file:") ? relative(".", fileURLToPath(url)) : "..";
    if (path.startsWith("..") || path.includes("node_modules/")) continue;
    const source = readFileSync(path, "utf8");
    // Other lengths mean that it was transformed, and the offsets are not this file's.
    if (Math.abs(functions[0].ranges[0].endOffset - source.length) > 1) continue;
    const counts = new Uint32Array(source.length);
    // An inner range comes after the one that holds it.
    for (const { ranges } of functions) {
      for (const { count, startOffset, endOffset } of ranges) counts.fill(count, startOffset, endOffset);
    }
    let start = 0;
    source.split("\n").forEach((text, index) => {
      const count = text.trim() && counts[start + text.search(/[^\s}]|$/)];
      if (count) console.log(`${path}:${index + 1}.0,${index + 1}.0 1 ${count}`);
      start += text.length + 1;
    });
  }
}
