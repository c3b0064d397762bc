/** The items on one page. Pages count from 1. */
function pageOf(items, page, size) {
  const start = (page - 1) * size;
  return items.slice(start, start + size);
}

/** How many pages the items take. A list with no items still has one. */
function pageCount(items, size) {
  return Math.max(1, Math.floor(items.length / size));
}

module.exports = { pageOf, pageCount };
