const { monthFolder } = require('./dates');
const { escapeHtml, slugify } = require('./text');

function address(post) {
  return `/${monthFolder(post.date)}/${slugify(post.title)}`;
}

function link(post) {
  return `<a href="${address(post)}">${escapeHtml(post.title)}</a>`;
}

/** The published posts, newest first. */
function published(posts) {
  return posts.filter((post) => !post.draft).sort((a, b) => b.date - a.date);
}

module.exports = { address, link, published };
