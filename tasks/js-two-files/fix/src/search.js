/** Whether a product's name has every word of the query, in any letter case. */
function matches(product, query) {
  const name = product.name.toLowerCase();
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return words.every((word) => name.includes(word));
}

module.exports = { matches };
