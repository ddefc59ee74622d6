// A count that reads a whole backlog, and so must hold up neither its page nor the store.

import { redraw } from "./dom.js";

/** A page waits this long, so that a quick count does not push its rows about afterwards. */
const WAIT_MS = 500;
const LEAST_PAUSE_MS = 5000;
/** Counting takes at most a twentieth of the time. */
const PAUSES_PER_COUNT = 20;

/** @template Value */
export class SlowCount {
  constructor() {
    /** @type {Value | undefined} */
    this.value = undefined;
    /** @type {unknown} */
    this.error = undefined;
    this.freshUntil = 0;
    this.turn = 0;
  }

  get isOld() {
    return Date.now() >= this.freshUntil;
  }

  /** @param {() => Promise<Value>} count */
  async load(count) {
    const [turn, started] = [++this.turn, Date.now()];
    this.freshUntil = Infinity;
    const settle = (/** @type {Value | undefined} */ value, /** @type {unknown} */ error) => {
      if (turn !== this.turn) return;
      const pause = Math.max(LEAST_PAUSE_MS, (Date.now() - started) * PAUSES_PER_COUNT);
      [this.value, this.error, this.freshUntil] = [value, error, Date.now() + pause];
      redraw();
    };
    const counted = count().then(
      (value) => settle(value, undefined),
      (error) => settle(undefined, error),
    );
    await Promise.race([counted, new Promise((resolve) => setTimeout(resolve, WAIT_MS))]);
  }

  clear() {
    [this.value, this.error, this.freshUntil] = [undefined, undefined, 0];
    this.turn += 1;
  }
}
