import { get, type IncomingMessage } from 'node:http';
import { defaultInspectorAddress } from '../../diagnostics/inspect/address.js';
import type { Answer } from '../../diagnostics/inspect/reports.js';
import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { UsageError } from '../errors.js';
import { formatAnswer } from './format.js';

export interface ExplainFlags {
  readonly namespace?: string;
  readonly cluster?: string;
  readonly controller?: string;
  readonly address?: string;
  readonly runs?: string;
  readonly all?: boolean;
  readonly output?: string;
}

const defaultRuns = '5';
const answerTimeoutMs = 15_000;
const maxAnswerLength = 64 * 2 ** 20;

/** `kubeloop explain`. */
export async function explainCommand(
  subject: string,
  second: string | undefined,
  flags: ExplainFlags,
): Promise<void> {
  const { namespace, cluster, controller, runs = defaultRuns, output = 'text' } = flags;
  const [kind, name, extra] = (second === undefined ? subject : `${subject}/${second}`).split('/');
  if (!kind || !name || extra !== undefined)
    throw new UsageError(
      'name the object as KIND/NAME, such as greeting/hello; -n gives its namespace',
    );
  if (!['text', 'json'].includes(output)) throw new UsageError('--output must be text or json');
  if (!/^\d+$/.test(runs)) throw new UsageError('--runs must be a whole number');

  const url = urlOf(flags.address ?? defaultInspectorAddress);
  for (const [key, value] of Object.entries({ kind, name, namespace, cluster, controller }))
    if (value !== undefined) url.searchParams.set(key, value);
  if (flags.all) url.searchParams.set('limit', 'Infinity');
  const { status, body } = await ask(url);
  try {
    process.stdout.write(
      present(JSON.parse(body) as Answer, { kind, name, host: url.host }, flags),
    );
  } catch (error) {
    if (error instanceof KubeloopError) throw error;
    const start = body.trim().slice(0, 120);
    throw new KubeloopError(
      `${url.host} did not answer as this version's inspector does (${status}: ${start}); check --address`,
    );
  }
}

/**
 * Formats the inspector's answer. Any error but a KubeloopError means that the reply is malformed.
 */
function present(
  { explanations, objects, readers, kinds, standby, stopping }: Answer,
  { kind, name, host }: Readonly<Record<'kind' | 'name' | 'host', string>>,
  { namespace, cluster, controller, runs = defaultRuns, all, output }: ExplainFlags,
): string {
  if (explanations.total + objects.total + readers.total === 0) {
    const what = `${kind}/${name}${namespace ? ` in namespace ${namespace}` : ''}${cluster ? ` in cluster "${cluster}"` : ''}${controller ? ` with the controller "${controller}"` : ''}`;
    if (stopping)
      throw new KubeloopError(
        `the operator at ${host} is stopping, and knows nothing of ${what} any more`,
      );
    const hint = standby
      ? 'it is starting, or another replica leads; ask that one'
      : `its controllers reconcile ${kinds.join(', ')}; check the kind and the name`;
    throw new KubeloopError(
      `the operator at ${host} neither reconciles nor reads ${what}: ${hint}`,
    );
  }
  const items = explanations.items.map((it) => ({ ...it, runs: it.runs.slice(0, Number(runs)) }));
  const shown = { explanations: { ...explanations, items }, objects, readers, stopping };
  const text = formatAnswer(shown, { now: Date.now(), all: all ?? false });
  if (output !== 'json') return text;
  // JSON leaves some control characters as they are, and reads their escapes back the same.
  return `${JSON.stringify(shown, null, 2).split('\n').map(printable).join('\n')}\n`;
}

function urlOf(address: string): URL {
  const base = address.startsWith('http://')
    ? address
    : `http://${address.replace(/^:?(?=\d+$)/, '127.0.0.1:')}`;
  if (URL.canParse(base) && /^http:\/\/[^/]+\/?(#.*)?$/.test(base))
    return new URL('/api/explain', base);
  throw new UsageError(`--address must be like ${defaultInspectorAddress}, not "${address}"`);
}

function ask(url: URL): Promise<{ status?: number; body: string }> {
  const signal = AbortSignal.timeout(answerTimeoutMs);
  return new Promise<{ status?: number; body: string }>((resolve, reject) => {
    get(url, { signal }, (reply) => {
      textOf(reply).then((body) => resolve({ status: reply.statusCode, body }), reject);
    }).on('error', reject);
  }).catch((error: unknown) => {
    const cause = signal.aborted
      ? 'no answer in time'
      : codeOf(error) === 'ECONNREFUSED'
        ? 'nothing listens there'
        : messageOf(error);
    throw new KubeloopError(
      `cannot ask the operator at ${url.host}: ${cause}; start it with "kubeloop dev" or "kubeloop run --inspect", or give its --address`,
    );
  });
}

async function textOf(reply: IncomingMessage): Promise<string> {
  let text = '';
  for await (const chunk of reply.setEncoding('utf8')) {
    text += chunk as string;
    if (text.length > maxAnswerLength) throw new KubeloopError('its answer does not end');
  }
  return text;
}
