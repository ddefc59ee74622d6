// JSON bodies are handled as text: parsing one would round its big numbers and reorder its keys.

/**
 * Parses a reply, in which each `body` becomes a string with its JSON text.
 * @param {string} text
 */
export function parseReply(text) {
  const parts = [];
  let copied = 0;
  let [previous, name] = ["", ""];
  for (let at = 0; at < text.length; ) {
    let end = tokenEnd(text, at);
    const token = text.slice(at, end);
    if (token === ":") name = previous;
    // Headers are passed over whole, since one of them may be named `body`.
    if (token === ":" && (name === '"body"' || name === '"headers"')) {
      const start = end;
      end = valueEnd(text, start);
      if (name === '"body"') {
        parts.push(text.slice(copied, start), JSON.stringify(text.slice(start, end).trim()));
        copied = end;
      }
    }
    previous = token;
    at = end;
  }
  return JSON.parse(parts.join("") + text.slice(copied));
}

/** JSON text that {@link stringify} writes as it is. */
export class Raw {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** @param {unknown} value @returns {string} */
export function stringify(value) {
  if (value instanceof Raw) return value.text;
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    return JSON.stringify(value);
  }
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([name, field]) => `${JSON.stringify(name)}:${stringify(field)}`)}}`;
}

/**
 * Lays JSON text out on indented lines, changing nothing but white space.
 * @param {string} text
 * @returns {{ kind: "name" | "string" | "literal" | "layout", text: string }[]}
 */
export function layOut(text) {
  const tokens = [];
  for (let at = 0, end = 0; at < text.length; at = end) {
    end = tokenEnd(text, at);
    if (text[at] > " ") tokens.push(text.slice(at, end));
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const layout = (/** @type {string} */ text) => /** @type {const} */ ({ kind: "layout", text });
  return tokens.map((token, index, all) => {
    if (opens(token)) {
      depth += 1;
      return layout(closes(all[index + 1]) ? token : token + newLine());
    }
    if (closes(token)) {
      depth -= 1;
      return layout(opens(all[index - 1]) ? token : newLine() + token);
    }
    if (token === ",") return layout(token + newLine());
    if (token === ":") return layout(": ");
    if (token[0] !== '"') return { kind: "literal", text: token };
    return { kind: all[index + 1] === ":" ? "name" : "string", text: token };
  });
}

const DEEPEST_INDENT = 20;
const LITERAL = /[\w.+-]+/y;

/** @param {string} token */
function opens(token) {
  return token === "{" || token === "[";
}

/** @param {string} token */
function closes(token) {
  return token === "}" || token === "]";
}

/** @param {string} text @param {number} at */
function tokenEnd(text, at) {
  if (text[at] !== '"') {
    LITERAL.lastIndex = at;
    return LITERAL.test(text) ? LITERAL.lastIndex : at + 1;
  }
  let end = at + 1;
  while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
  return end + 1;
}

/** @param {string} text @param {number} start */
function valueEnd(text, start) {
  let at = start;
  let depth = 0;
  while (text[at] <= " ") at += 1;
  do {
    if (opens(text[at])) depth += 1;
    if (closes(text[at])) depth -= 1;
    at = tokenEnd(text, at);
  } while (depth > 0 && at < text.length);
  return at;
}
