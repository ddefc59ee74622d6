import { createHmac, timingSafeEqual } from "node:crypto";
import { unescape as percentDecode } from "node:querystring";
import { parseBody } from "./json.js";

/** Bounds how long a recorded request can be replayed. */
const TOLERANCE_MS = 5 * 60_000;

/** A message that the server has POSTed. Its signature covers only the id and the body's bytes. */
export interface WebhookMessage<Body = unknown> {
  /** The same at every attempt. */
  id: string;
  /** As in a delivery. */
  body: Body;
  topic: string;
  key: string | null;
  tag: string | null;
  tenant?: string;
  priority?: number;
  orderKey?: string;
  /** Their names are in lower case. */
  headers: Record<string, string>;
  attempt: number;
  dueAt: Date;
}

/** The request is not one that laterq has just signed with this secret. */
export class WebhookError extends Error {
  override name = "WebhookError";
}

/**
 * Checks that a request was signed with the group's secret within five minutes of now, and gives
 * its message. The headers are those of `node:http` or of `fetch`. The body is the bytes that
 * arrived, not parsed JSON.
 */
export function verifyWebhook<Body = unknown>(
  secret: string,
  headers: Record<string, string | string[] | undefined> | Iterable<[string, string]>,
  body: Uint8Array | string,
): WebhookMessage<Body> {
  const key = /^(?:whsec_)?([A-Za-z0-9+/]{2,}=*)$/.exec(secret ?? "")?.[1];
  if (!key) throw new TypeError("secret: it is not whsec_ and a key in Base64");
  if (typeof body !== "string" && !ArrayBuffer.isView(body)) {
    throw new TypeError(
      "body: give the bytes that arrived, as from express.raw(), not parsed JSON",
    );
  }
  const bytes = Buffer.from(body);
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const given = new Map(pairs.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));

  const [id = "", timestamp = ""] = [given.get("webhook-id"), given.get("webhook-timestamp")];
  const mac = createHmac("sha256", Buffer.from(key, "base64")).update(`${id}.${timestamp}.`);
  const wanted = Buffer.from(`v1,${mac.update(bytes).digest("base64")}`);
  const signatures = (given.get("webhook-signature") ?? "").split(" ").map((it) => Buffer.from(it));
  if (!signatures.some((it) => it.length === wanted.length && timingSafeEqual(it, wanted))) {
    throw new WebhookError("webhook-signature: it does not match the secret and the body");
  }
  if (!(Math.abs(Number(timestamp) * 1000 - Date.now()) <= TOLERANCE_MS)) {
    throw new WebhookError("webhook-timestamp: it is over five minutes from now");
  }

  const field = (name: string) => percentDecode(given.get(`laterq-${name}`) ?? "");
  const own = [...given.keys()].flatMap((name) => /^laterq-header-(.*)/.exec(name)?.[1] ?? []);
  return {
    id,
    body: readBody(given.get("content-type") ?? "", bytes) as Body,
    topic: field("topic"),
    key: field("key") || null,
    tag: field("tag") || null,
    ...(field("tenant") && { tenant: field("tenant") }),
    ...(field("priority") && { priority: Number(field("priority")) }),
    ...(field("order-key") && { orderKey: field("order-key") }),
    headers: Object.fromEntries(own.map((name) => [percentDecode(name), field(`header-${name}`)])),
    attempt: Number(field("attempt")),
    dueAt: new Date(field("due-at")),
  };
}

function readBody(contentType: string, bytes: Buffer): unknown {
  if (contentType.startsWith("text/plain")) return bytes.toString();
  if (!contentType.startsWith("application/json")) return bytes;
  try {
    return parseBody(bytes.toString());
  } catch (cause) {
    throw new WebhookError("content-type: it says JSON, but the body is not", { cause });
  }
}
