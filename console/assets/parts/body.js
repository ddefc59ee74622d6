// Showing a message's body.

import { h } from "../lib/dom.js";
import { excerpt, size, visible } from "../lib/format.js";
import { layOut } from "../lib/json.js";
import { t } from "../words/index.js";
import { card, copyButton, iconButton } from "./widgets.js";

/** @param {Content} content @returns {{ kind: "text" | "json" | "base64", text: string }} */
export function bodyOf({ body, body_base64 }) {
  if (body_base64 !== undefined) return { kind: "base64", text: body_base64 };
  if (body === undefined || body.startsWith('"')) {
    return { kind: "text", text: JSON.parse(body ?? '""') };
  }
  return { kind: "json", text: body };
}

/** One line, at the same cost for any size. @param {Content} content */
export function bodyExcerpt({ body = "", body_base64 }) {
  if (body_base64 !== undefined) {
    const padding = body_base64.slice(-2).replaceAll(/[^=]/g, "").length;
    return h(
      "span.excerpt",
      `${t().body.binary} · ${size((body_base64.length / 4) * 3 - padding)}`,
    );
  }
  return h("bdi.excerpt.mono", excerpt(body.startsWith('"') ? body.slice(1, -1) : body));
}

/**
 * Gives the card's view, for which the body is laid out only once.
 * @param {Stored} message
 */
export function bodyCard(message) {
  const { kind, text } = bodyOf(message);
  const bytes = kind === "base64" ? decodeBase64(text) : new TextEncoder().encode(text);
  const isCut = kind === "base64" ? bytes.length > SHOWN_BYTES : text.length > SHOWN_CHARACTERS;
  let content;
  if (kind === "base64") content = hexDump(bytes.subarray(0, SHOWN_BYTES));
  else if (kind === "json" && !isCut) content = highlighted(text);
  else content = visible(text.slice(0, SHOWN_CHARACTERS));
  const shown = h("pre.body", { tabindex: 0, class: kind }, content);
  const save = () => download(bytes, `${message.id}.${EXTENSIONS[kind]}`);
  return () =>
    card(
      {
        title: t().content.body,
        note: [
          kind === "base64" ? t().body.binary : t().content.kinds[kind],
          size(bytes.length),
          isCut && t().body.cut,
        ]
          .filter(Boolean)
          .join(" · "),
        tools: [copyButton(() => text), iconButton("download", t().body.download, save)],
      },
      bytes.length > 0 && shown,
    );
}

const SHOWN_CHARACTERS = 32 << 10;
const SHOWN_BYTES = 2 << 10;
const EXTENSIONS = { text: "txt", json: "json", base64: "bin" };

/** @param {string} text */
function decodeBase64(text) {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/** @param {string} json */
function highlighted(json) {
  return layOut(json).map(({ kind, text }) =>
    kind === "layout" ? text : h("span", { class: `json-${kind}` }, visible(text)),
  );
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = [...bytes.subarray(at, at + 16)];
    const hex = line.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/** @param {Uint8Array<ArrayBuffer>} bytes @param {string} name */
function download(bytes, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
