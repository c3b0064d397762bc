const BYTES_PER_KIB = 1000;
const UNITS = ['B', 'KiB', 'MiB', 'GiB'];

/** The number of bytes in a size such as "1.5 MiB". */
function parseSize(text) {
  const [, amount, unit] = /^([\d.]+)\s*(\w+)$/.exec(text.trim()) ?? [];
  const power = UNITS.indexOf(unit);
  if (power < 0) throw new RangeError(`not a size: ${text}`);
  return Math.round(Number(amount) * BYTES_PER_KIB ** power);
}

/** A size in the largest unit that it fills, to one decimal place at most. */
function formatSize(bytes) {
  let power = 0;
  while (bytes >= BYTES_PER_KIB && power < UNITS.length - 1) {
    bytes /= BYTES_PER_KIB;
    power += 1;
  }
  return `${Number(bytes.toFixed(1))} ${UNITS[power]}`;
}

module.exports = { parseSize, formatSize };
