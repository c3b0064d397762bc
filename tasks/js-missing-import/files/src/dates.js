/** The year and month of a date, as in "2024/03". */
function monthFolder(date) {
  return date.toISOString().slice(0, 7).replace('-', '/');
}

module.exports = { monthFolder };
