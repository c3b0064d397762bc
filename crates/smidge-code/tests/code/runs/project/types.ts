export function count(prices: number[]): string {
  return prices.length;
}
