// A user's operator with all three sorts of webhook, and the certificate that it issued itself.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { createLogger, defineOperator, defineResource, run } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from 'kubeloop/api/admissionregistration/v1';
import { Namespace } from 'kubeloop/api/core/v1';
import {
  defineConversionWebhook,
  defineMutatingWebhook,
  defineValidatingWebhook,
} from 'kubeloop/webhook';
import { parseObjects } from 'kubeloop/yaml';

const names = { group: 'example.com', kind: 'Disk', plural: 'disks', scope: 'Cluster' };
const V1 = defineResource({ ...names, version: 'v1' });
const V2 = defineResource({ ...names, version: 'v2', storage: true });

const operator = defineOperator({
  name: 'disks',
  controllers: [],
  webhooks: [
    defineValidatingWebhook({ for: V2, validate() {} }),
    defineMutatingWebhook({ for: V2, mutate() {} }),
    defineConversionWebhook({
      hub: V2,
      spokes: [{ kind: V1, toHub: () => ({}), fromHub: () => ({}) }],
    }),
  ],
});
export default operator;

/** The `caBundle` of both configurations and of the CRD, as PEM. */
export async function bundlesIn(client) {
  const configurations = await Promise.all([
    client.get(ValidatingWebhookConfiguration, 'disks'),
    client.get(MutatingWebhookConfiguration, 'disks'),
  ]);
  const { spec } = await client.get(CustomResourceDefinition, 'disks.example.com');
  return [...configurations.map(({ webhooks }) => webhooks[0]), spec.conversion.webhook].map(
    ({ clientConfig }) => atob(clientConfig.caBundle ?? ''),
  );
}

export async function webhooks({ hub, begin, until, command }) {
  const save = await begin({ hub });
  const { client, connection } = hub;
  const args = [command, 'manifests', fileURLToPath(import.meta.url), '--image', 'disks:1'];
  const kinds = [
    Namespace,
    CustomResourceDefinition,
    MutatingWebhookConfiguration,
    ValidatingWebhookConfiguration,
  ];
  for (const object of parseObjects(execFileSync(process.execPath, args))) {
    const kind = kinds.find((it) => it.kind === object.kind);
    if (kind) await client.apply(kind, object, { fieldManager: 'kubectl' });
  }
  const stop = new AbortController();
  const stopped = run(operator, {
    connection,
    log: createLogger({ level: 'error' }),
    webhooks: { address: '127.0.0.1:0', namespace: 'disks-system' },
    signal: stop.signal,
  });
  await until(async () => (await bundlesIn(client)).every(Boolean));
  stop.abort();
  await stopped;
  await save();
}
