// A list of messages that is read a page at a time.

import { get } from "./api.js";
import { redraw } from "./dom.js";
import { now } from "./time.js";

const PAGE_ITEMS = 50;

/**
 * A store bounds the work of one call, so a rare tag in a large topic gives empty pages. Only this
 * many are read unasked, and so opening a page costs the same at any backlog.
 */
const UNASKED_CALLS = 3;

/** @template {Stored} Item */
export class Listing {
  /** @param {string} path @param {import("./api.js").Query} query @param {AbortSignal} closed */
  constructor(path, query, closed) {
    this.path = path;
    this.query = query;
    this.closed = closed;
    /** @type {Item[]} */
    this.items = [];
    /** @type {string | null} */
    this.next = null;
    this.listedAt = 0;
    /** The search that goes on in the background. @type {symbol | undefined} */
    this.search = undefined;
    /** @type {unknown} */
    this.error = undefined;
  }

  /** Reads the list anew. It returns after the first call. */
  async restart() {
    this.stop();
    const page = await get(this.path, { ...this.query, limit: PAGE_ITEMS });
    [this.items, this.next, this.listedAt] = [page.messages, page.next, now()];
    // A page of large bodies is short too, and must not lead to more of them.
    if (this.items.length === 0) this.more(UNASKED_CALLS);
  }

  /** Reads on until something is found, or until {@link stop}. */
  async more(mostCalls = Infinity) {
    const search = Symbol();
    const found = this.items.length;
    [this.search, this.error] = [search, undefined];
    try {
      for (let calls = 0; calls < mostCalls && this.next && !this.closed.aborted; calls += 1) {
        const page = await get(this.path, { ...this.query, limit: PAGE_ITEMS, cursor: this.next });
        if (this.search !== search) return;
        [this.items, this.next] = [[...this.items, ...page.messages], page.next];
        if (this.items.length > found) break;
      }
    } catch (error) {
      this.error = error;
    }
    if (this.search === search) this.stop();
    redraw();
  }

  stop() {
    this.search = undefined;
  }

  get isEmpty() {
    return this.items.length === 0 && !this.next;
  }
}
