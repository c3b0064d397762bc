const { formatSize, parseSize } = require('./sizes');

class Quota {
  constructor(limit) {
    this.free = parseSize(limit);
  }

  /** Takes the space for an upload, and returns whether there was enough. */
  reserve(bytes) {
    if (bytes > this.free) return false;
    this.free -= bytes;
    return true;
  }

  describe() {
    return `${formatSize(this.free)} free`;
  }
}

module.exports = { Quota };
