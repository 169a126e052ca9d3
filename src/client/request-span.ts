// Client spans, as OpenTelemetry's semantic conventions for HTTP define them: one for each try.
import { codeOf } from '../support/errors.js';
import { noTracer, type Span, type Tracer } from '../support/tracing.js';
import type { ApiRequest } from './channel.js';
import { Interrupted } from './transport/types.js';

/** What the requester tells of one try. */
export interface RequestSpan {
  /** Headers that carry the span to the server. */
  headers(): Record<string, string>;
  /** `path` has its query. */
  sending(path: string): void;
  answered(status: number): void;
  /** The try ended with this error, whether or not another follows. */
  failed(error: unknown): void;
}

/** Runs one try in a span. `resends` counts the earlier tries of the request. */
export type TraceRequest = <T>(
  request: ApiRequest,
  resends: number,
  work: (span: RequestSpan) => Promise<T>,
) => Promise<T>;

const ignore = (): void => {};
const unrecorded: RequestSpan = {
  headers: () => ({}),
  sending: ignore,
  answered: ignore,
  failed: ignore,
};

export function requestTracer(
  server: URL,
  { tracer = noTracer, cluster }: { readonly tracer?: Tracer; readonly cluster?: string },
): TraceRequest {
  if (tracer === noTracer) return (_request, _resends, work) => work(unrecorded);
  // The origin leaves out a user and a password.
  const { origin } = server;
  const base = origin + server.pathname.replace(/\/+$/, '');
  const ofServer = {
    'server.address': server.hostname.replace(/^\[|]$/g, ''),
    'server.port': Number(server.port || (server.protocol === 'https:' ? 443 : 80)),
    'k8s.cluster.name': cluster,
  };
  return (request, resends, work) => {
    const attributes = {
      ...ofServer,
      'http.request.method': request.method,
      'http.request.resend_count': resends || undefined,
      // For samplers. The query is added when it is known.
      'url.full': base + request.path,
    };
    return tracer.span(request.method, 'client', attributes, (span) =>
      work(recorded(span, origin, request)),
    );
  };
}

function recorded(span: Span, origin: string, { signal }: ApiRequest): RequestSpan {
  let isRefused = false;
  return {
    headers: () => span.headers(),
    sending: (path) => span.set({ 'url.full': origin + path }),
    answered(status) {
      span.set({ 'http.response.status_code': status });
      isRefused = status >= 400;
      // With no description: the code says it, and the server's words may quote a Secret.
      if (isRefused) span.fail(String(status));
    },
    failed(error) {
      // A caller that cancels has met no error.
      if (!isRefused && !signal?.aborted) span.fail(errorTypeOf(error), error);
    },
  };
}

/** One of few values: `timeout`, a code such as `ECONNREFUSED`, or the name of the error's class. */
function errorTypeOf(error: unknown): string {
  if (!(error instanceof Error)) return '_OTHER';
  if (error instanceof Interrupted && error.timedOut) return 'timeout';
  return codeOf(error) ?? codeOf(error.cause) ?? error.constructor.name;
}
