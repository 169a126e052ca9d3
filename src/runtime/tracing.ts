import { messageOf } from '../support/errors.js';
import { noTracer, type Tracer } from '../support/tracing.js';

/** Traces through the OpenTelemetry SDK that the process has registered by now, if any. */
export async function createTracer(redact = (error: unknown): unknown => error): Promise<Tracer> {
  // Every copy of version 1 of the API finds the SDK here, so looking costs no import.
  const registered: unknown = Reflect.get(globalThis, Symbol.for('opentelemetry.js.api.1'));
  if (!(registered as { trace?: unknown } | undefined)?.trace) return noTracer;

  const { context, propagation, trace, SpanKind, SpanStatusCode } =
    await import('@opentelemetry/api');
  const tracer = trace.getTracer('kubeloop');
  const kinds = {
    // Each run starts a new trace. The active span at that moment belongs to whatever woke the
    // queue, and is not its parent.
    internal: { kind: SpanKind.INTERNAL, root: true },
    client: { kind: SpanKind.CLIENT },
  };
  return {
    span: (name, kind, attributes, work) =>
      tracer.startActiveSpan(name, { ...kinds[kind], attributes }, async (span) => {
        try {
          return await work({
            set: (more) => void span.setAttributes(more),
            fail(type, error) {
              span.setAttribute('error.type', type);
              const message = error === undefined ? undefined : messageOf(redact(error));
              span.setStatus({ code: SpanStatusCode.ERROR, message });
            },
            headers() {
              const headers: Record<string, string> = {};
              propagation.inject(trace.setSpan(context.active(), span), headers);
              return headers;
            },
          });
        } catch (thrown) {
          if (kind === 'client') throw thrown;
          const error = redact(thrown);
          span.recordException(error instanceof Error ? error : messageOf(error));
          span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
          throw thrown;
        } finally {
          span.end();
        }
      }),
  };
}
