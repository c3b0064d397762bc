const assert = require('assert');
const cart = require('./cart');

assert.deepStrictEqual([cart.total([1, 2])], [3]);
