interface Facts {
  status?: number;
  code?: string;
  retryable?: boolean;
  retryAfterMs?: number;
  cause?: unknown;
}

/** A call to the server failed. An argument that cannot be sent is a TypeError or a RangeError. */
export class LaterqError extends Error {
  override name = "LaterqError";
  /** Undefined if no answer came. The request may then have been applied or not. */
  readonly status: number | undefined;
  /** Such as `not_found`. Undefined unless laterq itself answered. */
  readonly code: string | undefined;
  /** Whether the same call may succeed later. */
  readonly retryable: boolean;
  /** How long the answer asked to wait before that. */
  readonly retryAfterMs: number;

  constructor(message: string, { status, code, retryable, retryAfterMs, cause }: Facts = {}) {
    super(message, cause === undefined ? {} : { cause });
    this.status = status;
    this.code = code;
    this.retryable = retryable ?? [undefined, 429, 502, 503, 504, 507].includes(status);
    this.retryAfterMs = retryAfterMs ?? 0;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof LaterqError && statuses.some((status) => status === error.status);
}

export function checkRange(option: string, value: number, least: number, most: number): number {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new RangeError(`${option}: is ${value}; give a whole number from ${least} to ${most}`);
  }
  return value;
}
