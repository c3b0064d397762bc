const { pageCount, pageOf } = require('./pages');
const { matches } = require('./search');

function list(products, { query = '', page = 1, size = 20 } = {}) {
  const found = products.filter((product) => matches(product, query));
  return {
    names: pageOf(found, page, size).map((product) => product.name),
    pages: pageCount(found, size),
  };
}

module.exports = { list };
