const assert = require('node:assert/strict');
const { test } = require('node:test');
const { link } = require('../src/posts');

test('accents, quotes and tags', () => {
  assert.equal(
    link({ title: '"Crème" <brûlée>!', date: new Date('2023-12-31') }),
    '<a href="/2023/12/creme-brulee">&quot;Crème&quot; &lt;brûlée&gt;!</a>',
  );
});
