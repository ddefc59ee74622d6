import * as http from "node:http";
import * as https from "node:https";
import type { TLSSocket } from "node:tls";
import { LaterqError } from "./errors.js";
import { parseReply } from "./json.js";
import { encode, encodeQuery, fromWire } from "./wire.js";

const CONNECT_MS = 5000;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
/** Far below the server's `idle_timeout`, so that no request meets a connection as it closes. */
const IDLE_MS = 30_000;

export interface Request {
  method: string;
  path: string;
  /** A string is JSON already. */
  body?: object | string;
  headers?: Record<string, string>;
  /** A field without which the answer is not laterq's. Without it, the answer must be empty. */
  expect?: string;
  /** How long the server may hold the request. */
  heldMs?: number;
  /** How long the caller goes on repeating it. */
  retryForMs?: number;
  signal?: AbortSignal;
}

interface Answer {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
}

/** The node has seen nothing of the request. */
class Unreachable extends LaterqError {}

/** JSON requests to one server, or to nodes that share a store. */
export class Transport {
  readonly timeoutMs: number;
  readonly #urls: string[];
  readonly #headers: Record<string, string>;
  readonly #agents: { http: http.Agent; https: https.Agent };
  /** The index of the URL that is tried first. */
  #current = 0;

  constructor(urls: string, timeoutMs: number, token?: string, ca?: string) {
    this.timeoutMs = timeoutMs;
    this.#urls = String(urls).split(",").map(serverUrl);
    this.#headers = { "content-type": "application/json", "user-agent": "laterq-node" };
    if (token) {
      this.#headers.authorization = `Bearer ${token}`;
      http.validateHeaderValue("token", token);
    }
    const options = { keepAlive: true, timeout: IDLE_MS };
    this.#agents = { http: new http.Agent(options), https: new https.Agent({ ...options, ca }) };
  }

  /**
   * Passes over the nodes that it cannot connect to. After any other failure of a node, it is the
   * next request that goes to another.
   */
  async call<T>(request: Request): Promise<T> {
    const body = typeof request.body === "object" ? encode(request.body) : request.body;
    const [first, count] = [this.#current, this.#urls.length];
    for (let tried = 1; ; tried++) {
      const node = (first + tried - 1) % count;
      const url = this.#urls[node] as string;
      try {
        return read(url, await this.#exchange(url, request, body), request.expect) as T;
      } catch (error) {
        request.signal?.throwIfAborted();
        if (!(error instanceof LaterqError)) throw error;
        const isNodesFault = error.code === undefined || (error.status ?? 0) >= 500;
        if (isNodesFault && this.#current === node) this.#current = (node + 1) % count;
        if (!(error instanceof Unreachable) || tried === count) throw error;
      }
    }
  }

  get<T>(path: string, expect: string, query: object = {}, more?: Partial<Request>): Promise<T> {
    return this.call({ method: "GET", path: path + encodeQuery(query), expect, ...more });
  }

  post<T>(
    path: string,
    expect: string,
    body: object | string,
    more?: Partial<Request>,
  ): Promise<T> {
    return this.call({ method: "POST", path, expect, body, ...more });
  }

  /** The entries of a list. A page may be short, even empty, before the end. */
  async *pages<T>(path: string, field: string, query: object = {}): AsyncGenerator<T> {
    let cursor: unknown;
    do {
      const page = await this.get<Record<string, unknown>>(path, field, { ...query, cursor });
      yield* page[field] as T[];
      cursor = page.next;
    } while (cursor);
  }

  close(): void {
    for (const agent of Object.values(this.#agents)) {
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
  }

  #exchange(url: string, request: Request, body: string | undefined): Promise<Answer> {
    const { method, path, heldMs = 0, retryForMs = 0, signal } = request;
    const isTls = url.startsWith("https:");
    let timeoutMs = this.timeoutMs;
    if (this.#urls.length > 1 && retryForMs > 0) {
      // A node that hangs must leave time to try another.
      timeoutMs = Math.min(timeoutMs, Math.max(retryForMs / 3, 1000));
    }
    const outgoing = (isTls ? https : http).request(`${url}/${path}`, {
      method,
      headers: { ...this.#headers, ...request.headers },
      agent: isTls ? this.#agents.https : this.#agents.http,
      signal,
    });
    let isConnected = false;
    const timeOut = () => outgoing.destroy(new Error("timed out"));
    const timers = [
      setTimeout(timeOut, timeoutMs + heldMs),
      setTimeout(() => isConnected || timeOut(), CONNECT_MS),
    ];
    outgoing.on("socket", (socket) => {
      isConnected = !socket.connecting && !socket.destroyed;
      if (isConnected) return;
      socket.once(isTls ? "secureConnect" : "connect", () => {
        isConnected = true;
      });
    });

    return new Promise<Answer>((resolve, reject) => {
      const fail = (cause: NodeJS.ErrnoException) => {
        const message = `no answer from ${url}: ${cause.message || cause.code}`;
        const retryable = isConnected || !(outgoing.socket as TLSSocket | null)?.authorizationError;
        reject(new (isConnected ? LaterqError : Unreachable)(message, { retryable, cause }));
      };
      outgoing.on("error", fail);
      outgoing.on("response", (response) => {
        const chunks: Buffer[] = [];
        response.on("data", (chunk) => chunks.push(chunk));
        response.on("error", fail);
        response.on("end", () => {
          const { statusCode = 0, headers } = response;
          resolve({ status: statusCode, headers, text: Buffer.concat(chunks).toString() });
        });
      });
      outgoing.end(body);
    }).finally(() => timers.forEach(clearTimeout));
  }
}

function serverUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    // The text is not repeated, as it may hold a password.
    throw new TypeError("url: write each like http://127.0.0.1:7460, with no user name or query");
  }
  return url.href.replace(/\/+$/, "");
}

function read(url: string, { status, headers, text }: Answer, expect?: string): unknown {
  if (status === 204 && expect === undefined) return undefined;
  const retryAfterMs = readRetryAfter(headers["retry-after"] ?? "");
  let reply: Record<string, unknown>;
  try {
    reply = Object(fromWire(parseReply(text)));
  } catch {
    reply = {};
  }
  if (status < 300 && expect !== undefined && [reply].flat()[0]?.[expect] !== undefined) {
    return headers.etag ? Object.assign(reply, { etag: headers.etag }) : reply;
  }
  const { code, detail } = reply;
  if (status >= 400 && typeof code === "string" && typeof detail === "string") {
    throw new LaterqError(detail, { status, code, retryAfterMs });
  }
  const message = `cannot read the answer of ${url} (status ${status}): ${JSON.stringify(text.slice(0, 80))}`;
  throw new LaterqError(message, { status, retryAfterMs });
}

/** Seconds or a date. Anything else asks for no wait. */
function readRetryAfter(header: string): number {
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : 0;
}
