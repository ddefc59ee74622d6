// A list of messages that is read a page at a time.

import { get } from "./api.js";
import { redraw } from "./dom.js";
import { followServerClock, now } from "./time.js";

/** @typedef {import("./api.js").Filter} Filter */

const PAGE_ITEMS = 50;

/**
 * A store bounds the work of one call, so a rare tag in a large topic gives empty pages. Only this
 * many are read unasked, and so opening a page costs the same at any backlog.
 */
const UNASKED_CALLS = 3;

/** @template {Stored & { state?: string }} Item */
export class Listing {
  /** @param {string} path @param {Filter} filter */
  constructor(path, filter) {
    this.path = path;
    /** The filter in use, and then those to try if it finds nothing. */
    this.filters = spellings(filter);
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

  /** Reads the list anew. It returns after the first page. */
  async restart() {
    this.stop();
    const listedAt = this.filter.state === "scheduled" ? await followServerClock() : now();
    const page = await this.#read(this.filters, listedAt, null);
    [this.items, this.listedAt] = [[], listedAt];
    this.#append(page);
    // A page of large bodies is short too, and must not lead to more of them.
    if (this.items.length === 0) this.more(UNASKED_CALLS);
  }

  /**
   * Shows the viewer's changes. If they name their messages, all other rows keep their places.
   * @param {import("../app/live.js").Change[]} changes
   * @param {(id: string) => Promise<Item | undefined>} reread
   */
  async follow(changes, reread) {
    if (changes.some(({ ids }) => !ids)) return this.restart();
    const own = changes.filter(({ path }) => this.path.startsWith(`${path}/`));
    const ids = new Set(own.flatMap(({ ids = [] }) => ids));
    for (const { id } of this.items.filter(({ id }) => ids.has(id))) {
      const latest = await reread(id);
      const rows = latest && this.#shows(latest) ? [latest] : [];
      this.items = this.items.flatMap((item) => (item.id === id ? rows : [item]));
    }
    if (ids.size > 0 && this.items.length === 0) this.more(UNASKED_CALLS);
  }

  /** Reads on until something is found, or until {@link stop}. */
  async more(mostCalls = Infinity) {
    const search = Symbol();
    [this.search, this.error] = [search, undefined];
    try {
      for (let calls = 0; calls < mostCalls && this.next; calls += 1) {
        const page = await this.#read(this.filters, this.listedAt, this.next);
        if (this.search !== search) return;
        if (this.#append(page) > 0) break;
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

  get filter() {
    return this.filters[0];
  }

  get isEmpty() {
    return this.items.length === 0 && !this.next;
  }

  /**
   * @param {Filter[]} filters @param {number} listedAt @param {string | null} cursor
   * @returns {Promise<{ items: Item[], next: string | null, filters: Filter[] }>}
   */
  async #read([filter, ...others], listedAt, cursor) {
    const query = { ...pinned(filter, listedAt), limit: PAGE_ITEMS, cursor };
    const { messages: items, next } = await get(this.path, query);
    if (items.length > 0) return { items, next, filters: [filter] };
    if (!next && others.length > 0) return this.#read(others, listedAt, null);
    return { items, next, filters: [filter, ...others] };
  }

  /** Counts the new rows. @param {{ items: Item[], next: string | null, filters: Filter[] }} page */
  #append({ items, next, filters }) {
    // A message that was moved to a later time comes again.
    const listed = new Set(this.items.map(({ id }) => id));
    const added = items.filter((item) => !listed.has(item.id) && this.#shows(item));
    [this.items, this.next, this.filters] = [[...this.items, ...added], next, filters];
    return added.length;
  }

  /** @param {Item} item */
  #shows({ state }) {
    return state !== "cancelled" || Boolean(this.filter.key && !this.filter.state);
  }
}

/**
 * What was typed, and then what may have been meant: a space at either end is easily pasted into a
 * search, and easily left in a key.
 * @param {Filter} typed @returns {Filter[]}
 */
export function spellings(typed) {
  const { key, tag, tenant } = typed;
  const [bareKey, bareTag, bareTenant] = [key, tag, tenant].map((text) => text?.trim() || text);
  const bare = { ...typed, key: bareKey, tag: bareTag, tenant: bareTenant };
  const all = [{ ...typed, key, tag, tenant }, bare, { ...bare, key: bareKey && `${bareKey} ` }];
  return [...new Map(all.map((filter) => [JSON.stringify(filter), filter])).values()];
}

/**
 * Asks for what was scheduled `at` one time, so that a later call does not skip what has fallen due.
 * @param {Filter} filter @param {number} at
 */
export function pinned(filter, at) {
  if (filter.state !== "scheduled") return filter;
  const isEarlier = !filter.from || Date.parse(filter.from) <= at;
  return { ...filter, state: undefined, from: isEarlier ? new Date(at + 1).toJSON() : filter.from };
}
