const cart = require('./cart');

describe('cart', () => {
  it('adds up', () => {
    expect(cart.total([1, 2])).toBe(3);
  });
  it('may be empty', () => {
    cart.mean([]);
  });
  it('has a mean', () => {
    cart.mean([2]);
  });
  it.skip('has tax', () => {});
});
