// What a cell has started and not awaited: timers, requests and children.
// `node file.js` would wait for all of it. A run waits a little, so that their output is in its answer.
const LONGEST_WAIT_MS = 3000;
const POLL_MS = 2;

const now = () => process.uptime() * 1000;

// Counts sockets and children, which Node does not attribute to a cell. Servers are left out, since
// they never end.
function openHandles() {
  return process.getActiveResourcesInfo().filter((kind) => !/Timeout|Server|UDP/.test(kind)).length;
}

// Node has no public way to ask whether a job of its thread pool is under way.
function isUnderWay(type, resource) {
  if (type === "Timeout") return !resource._destroyed;
  if (type === "ZLIB") return Boolean(resource.buffer);
  return type.startsWith("FSREQ") || Boolean(resource.ondone);
}

exports.PendingWork = class {
  #work = new Map(); // by async id
  #handlesBefore = openHandles();
  #pruneAt = 1024;
  #isCancelled = false;

  add(id, type, resource) {
    if (!/^(Timeout|ZLIB)$|^FSREQ|REQUEST$/.test(type)) return;
    if (this.#work.size >= this.#pruneAt) {
      for (const [old, work] of this.#work) if (!isUnderWay(...work)) this.#work.delete(old);
      this.#pruneAt = 2 * this.#work.size + 1024;
    }
    this.#work.set(id, [type, resource]);
  }

  // Called after a resource's callback has run. Timers and streams stay, since they may fire again.
  remove(id) {
    if (this.#work.get(id)?.[0].includes("REQ")) this.#work.delete(id);
  }

  // A promise cannot be cancelled, but with its timers gone an interrupted cell does not wake up.
  cancel() {
    this.#isCancelled = true;
    for (const [type, timer] of this.#work.values()) {
      if (type === "Timeout" && timer.hasRef()) clearTimeout(timer);
    }
  }

  async settle() {
    const endsSoon = (timer) =>
      !timer._repeat && timer.hasRef() && timer._idleTimeout <= LONGEST_WAIT_MS;
    const isAwaited = ([type, resource]) =>
      isUnderWay(type, resource) && (type !== "Timeout" || endsSoon(resource));
    const deadline = now() + LONGEST_WAIT_MS + POLL_MS;
    await new Promise(setImmediate); // streams start their work on the next tick
    while (!this.#isCancelled && now() < deadline) {
      if (openHandles() <= this.#handlesBefore && ![...this.#work.values()].some(isAwaited)) return;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }
};
