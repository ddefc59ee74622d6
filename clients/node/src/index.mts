// Both kinds of module share one copy, so that `instanceof` holds in a program that mixes them.
export * from "./index.js";
