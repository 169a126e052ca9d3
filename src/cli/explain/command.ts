import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { defaultInspectorAddress } from '../../runtime/inspect/address.js';
import type { Answer } from '../../runtime/inspect/reports.js';
import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { formatAnswer } from './format.js';

export interface ExplainFlags {
  readonly namespace?: string;
  readonly cluster?: string;
  readonly controller?: string;
  readonly address?: string;
  readonly runs?: string;
  readonly output?: string;
}

const answerTimeout = 15_000;

/** `kubeloop explain`. */
export async function explainCommand(
  subject: string,
  second: string | undefined,
  flags: ExplainFlags,
): Promise<void> {
  const { namespace, cluster, controller, runs = '5', output = 'text' } = flags;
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
  const { explanations, readers, kinds, standby } = await ask(url);
  if (explanations.total + readers.total === 0) {
    const what = `${kind}/${name}${namespace ? ` in namespace ${namespace}` : ''}${cluster ? ` in cluster "${cluster}"` : ''}`;
    const hint = standby
      ? 'it is starting, or another replica leads; ask that one'
      : `its controllers reconcile ${kinds.join(', ')}; check the kind and the name`;
    throw new KubeloopError(
      `the operator at ${url.host} neither reconciles nor reads ${what}: ${hint}`,
    );
  }
  const items = explanations.items.map((it) => ({ ...it, runs: it.runs.slice(0, Number(runs)) }));
  const shown = { explanations: { ...explanations, items }, readers };
  process.stdout.write(
    output === 'json' ? `${JSON.stringify(shown, null, 2)}\n` : formatAnswer(shown, Date.now()),
  );
}

function urlOf(address: string): URL {
  const base = /^http:\/\//.test(address)
    ? address
    : `http://${address.replace(/^:?(?=\d+$)/, '127.0.0.1:')}`;
  if (URL.canParse(base) && /^http:\/\/[^/]+\/?(#.*)?$/.test(base))
    return new URL('/api/explain', base);
  throw new UsageError(`--address must be like ${defaultInspectorAddress}, not "${address}"`);
}

async function ask(url: URL): Promise<Answer> {
  const signal = AbortSignal.timeout(answerTimeout);
  const { status, body } = await new Promise<{ status?: number; body: string }>(
    (resolve, reject) => {
      get(url, { signal }, (reply) => {
        text(reply).then((body) => resolve({ status: reply.statusCode, body }), reject);
      }).on('error', reject);
    },
  ).catch((error: unknown) => {
    const cause = signal.aborted
      ? 'no answer in time'
      : codeOf(error) === 'ECONNREFUSED'
        ? 'nothing listens there'
        : messageOf(error);
    throw new KubeloopError(
      `cannot ask the operator at ${url.host}: ${cause}; start it with "kubeloop dev" or "kubeloop run --inspect", or give its --address`,
    );
  });
  try {
    const answer = JSON.parse(body) as Answer;
    if (Array.isArray(answer.explanations.items)) return answer;
  } catch {
    // Reported below.
  }
  throw new KubeloopError(
    `${url.host} did not answer as an inspector does (${status}: ${body.trim().slice(0, 120)}); check --address`,
  );
}
