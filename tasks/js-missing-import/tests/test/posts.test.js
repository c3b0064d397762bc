const assert = require('node:assert/strict');
const { test } = require('node:test');
const { address, link, published } = require('../src/posts');

const bread = { title: 'Bread & Butter', date: new Date('2024-03-09') };
const soup = { title: 'Soup', date: new Date('2024-11-02') };

test('drafts are left out, and the newest comes first', () => {
  assert.deepEqual(published([bread, { ...soup, draft: true }, soup]), [soup, bread]);
});

test('an address has the month and the title', () => {
  assert.equal(address(bread), '/2024/03/bread-butter');
});

test('a link escapes the title', () => {
  assert.equal(link(bread), '<a href="/2024/03/bread-butter">Bread &amp; Butter</a>');
});
