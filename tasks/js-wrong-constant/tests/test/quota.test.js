const assert = require('node:assert/strict');
const { test } = require('node:test');
const { Quota } = require('../src/quota');

test('an upload that is too large is refused', () => {
  assert.equal(new Quota('100 B').reserve(101), false);
});

test('an upload may fill the quota', () => {
  assert.equal(new Quota('2 KiB').reserve(2048), true);
});

test('what is left is shown in the largest unit', () => {
  const quota = new Quota('1 MiB');
  quota.reserve(524288);
  assert.equal(quota.describe(), '512 KiB free');
});
