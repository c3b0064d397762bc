const test = require('tape');
const cart = require('./cart');

test('adds up', (t) => {
  t.equal(cart.mean([2]), 2);
  t.deepEqual([cart.total([1, 2])], [3]);
  t.end();
});
