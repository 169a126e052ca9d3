export type SpanAttributes = Record<string, string | number | undefined>;

export interface Span {
  set(attributes: SpanAttributes): void;
  /** Sets the status to error, described by `error` if given, and the attribute `error.type`. */
  fail(type: string, error?: unknown): void;
  /** Headers that carry this span to a server. */
  headers(): Record<string, string>;
}

export interface Tracer {
  /**
   * Runs `work` in a span that is the parent of those started inside it. A throw marks an internal
   * span failed. A client span fails only by `fail`.
   */
  span<T>(
    name: string,
    kind: 'internal' | 'client',
    attributes: SpanAttributes,
    work: (span: Span) => Promise<T>,
  ): Promise<T>;
}

const unrecorded: Span = { set: () => {}, fail: () => {}, headers: () => ({}) };

/** Stands in when the process has no OpenTelemetry SDK. */
export const noTracer: Tracer = { span: (_name, _kind, _attributes, work) => work(unrecorded) };
