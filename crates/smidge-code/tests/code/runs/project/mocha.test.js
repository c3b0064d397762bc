const assert = require('node:assert');
const cart = require('./cart');

describe('cart', () => {
  it('adds up', () => {
    assert.strictEqual(cart.total([1, 2]), 3);
  });
  it('may be empty', () => {
    cart.mean([]);
  });
  it('has a mean', () => {
    cart.mean([2]);
  });
  it.skip('has tax', () => {});
});
