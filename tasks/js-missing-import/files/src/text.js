/** A title as it appears in an address: lower case, with no accents or punctuation. */
function slugify(title) {
  const plain = title.normalize('NFD').replace(/\p{Mark}/gu, '').toLowerCase();
  return plain.replace(/[^a-z0-9]+/g, '-').replace(/^-|-$/g, '');
}

function escapeHtml(text) {
  const entities = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };
  return text.replace(/[&<>"]/g, (character) => entities[character]);
}

module.exports = { slugify, escapeHtml };
