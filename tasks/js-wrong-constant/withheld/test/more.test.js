const assert = require('node:assert/strict');
const { test } = require('node:test');
const { formatSize, parseSize } = require('../src/sizes');

test('sizes are exact', () => {
  assert.equal(parseSize('1.5 GiB'), 1610612736);
  assert.equal(formatSize(1023), '1023 B');
  assert.equal(formatSize(3145728), '3 MiB');
});
