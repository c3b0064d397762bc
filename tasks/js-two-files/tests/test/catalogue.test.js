const assert = require('node:assert/strict');
const { test } = require('node:test');
const { list } = require('../src/catalogue');

const products = ['Green Tea', 'Black Tea', 'Teapot', 'Coffee', 'Mug'].map((name) => ({ name }));

test('the second page follows the first', () => {
  assert.deepEqual(list(products, { page: 2, size: 2 }).names, ['Teapot', 'Coffee']);
});

test('the last page need not be full', () => {
  assert.equal(list(products, { size: 2 }).pages, 3);
});

test('a search ignores letter case', () => {
  assert.deepEqual(list(products, { query: 'tea' }).names, ['Green Tea', 'Black Tea', 'Teapot']);
});
