// What a cell has started and not awaited: timers, requests and children.
// `node file.js` would wait for all of it. A run waits a little, so that their output is in its answer.
const LONGEST_WAIT_MS = 3000;
const POLL_MS = 2;

const now = () => process.uptime() * 1000;

// Node does not say whose these are. Timers are followed one by one, and a server never ends.
function activeResources() {
  return process.getActiveResourcesInfo().filter((kind) => !/Timeout|Server|UDP/.test(kind)).length;
}

exports.PendingWork = class {
  #timers = new Set();
  #resourcesBefore = activeResources();
  #isCancelled = false;

  addTimer(timer) {
    if (this.#timers.add(timer).size % 1024 > 0) return;
    for (const old of this.#timers) if (old._destroyed) this.#timers.delete(old);
  }

  // A promise cannot be cancelled, but with its timers gone an interrupted cell does not wake up.
  cancel() {
    this.#isCancelled = true;
    for (const timer of this.#timers) if (timer.hasRef()) clearTimeout(timer);
  }

  async settle() {
    const deadline = now() + LONGEST_WAIT_MS + POLL_MS;
    const isDue = (timer) =>
      !timer._destroyed &&
      !timer._repeat &&
      timer.hasRef() &&
      timer._idleTimeout <= LONGEST_WAIT_MS;
    while (!this.#isCancelled && now() < deadline) {
      if (activeResources() <= this.#resourcesBefore && ![...this.#timers].some(isDue)) return;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }
};
