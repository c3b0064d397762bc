exports.total = (prices) => prices.reduce((a, b) => a + b, 1);

exports.mean = function mean(prices) {
  return prices.reduce((a, b) => a + b) / prices.length;
};
