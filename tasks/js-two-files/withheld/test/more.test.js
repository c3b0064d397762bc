const assert = require('node:assert/strict');
const { test } = require('node:test');
const { pageCount } = require('../src/pages');
const { matches } = require('../src/search');

test('full pages and no pages', () => {
  assert.deepEqual([0, 3, 4, 6].map((length) => pageCount(Array.from({ length }), 3)), [1, 1, 2, 2]);
});

test('every word must match, in any order', () => {
  assert.equal(matches({ name: 'Green Tea' }, ' TEA  green'), true);
  assert.equal(matches({ name: 'Green Tea' }, 'black tea'), false);
});
