import {
  createClient,
  createLogger,
  defineController,
  defineOperator,
  defineResource,
  type Controller,
  type Resource,
} from 'kubeloop';
import { Event } from 'kubeloop/api/core/v1';
import { startOperator, type TestCluster } from 'kubeloop/testing';
import { onTestFinished } from 'vitest';
import { freshNamespace } from '../support/operators.js';

export const group = { group: 'example.com', version: 'v1', scope: 'Namespaced' } as const;
export const Parent = defineResource({ ...group, kind: 'Parent', plural: 'parents' });

/** The server that the tests of this folder run on. */
export const server = {} as { cluster: TestCluster };

/** A namespace of its own, with a client that plays everybody but the operator. */
export async function world() {
  const { cluster } = server;
  const namespace = await freshNamespace(cluster.client);
  const client = createClient({
    connection: { ...cluster.connection, namespace },
    fieldManager: 'someone',
    log: createLogger({ level: 'silent' }),
  });
  onTestFinished(() => client.close());

  async function start(
    kinds: readonly Resource[],
    reconcile: Controller['reconcile'],
    options = {},
  ) {
    const controller = defineController({
      name: 'test',
      for: { kind: Parent, namespaces: [namespace] },
      uses: kinds.map((kind) =>
        kind.scope === 'Namespaced' ? { kind, namespaces: [namespace] } : kind,
      ),
      reconcile,
      ...options,
    });
    const definition = defineOperator({ name: 'op', controllers: [controller] });
    const operator = await startOperator(definition, cluster, { installCrds: false });
    onTestFinished(() => operator.stop());
    const isChild = ({ kind }) => kinds.some((it) => it.kind === kind);
    let seen = 0;
    return {
      ...operator,
      /** Settles without retrying, and gives the errors of the keys that fail. */
      async errors() {
        await operator.settled({ retry: false });
        return operator.failures.map(({ error }) => error);
      },
      /** The verbs of the accepted writes to children since the last call. */
      written: () =>
        operator
          .takeWrites()
          .filter(isChild)
          .map(({ verb }) => verb),
      /** The writes to children since the last call, with the refused ones and the dry runs. */
      sent() {
        const requests = operator.requests.slice(seen);
        seen += requests.length;
        return requests
          .filter((it) => isChild(it) && !['get', 'list', 'watch'].includes(it.verb))
          .map(({ verb, kind, name }) => `${verb} ${kind} ${name}`);
      },
    };
  }

  /** Starts an operator that applies whatever its one parent's spec states. */
  async function applier(kind: Resource, object: object, options = {}, controller = {}) {
    const specOf = (stated, how) => ({ text: JSON.stringify([stated, how]) });
    await client.apply(Parent, { metadata: { name: 'parent' }, spec: specOf(object, options) });
    const operator = await start(
      [kind],
      async ({ spec }, ctx) => {
        const [stated, how] = JSON.parse(spec.text);
        await ctx.apply(kind, { ...stated, metadata: { name: 'child', ...stated.metadata } }, how);
      },
      controller,
    );
    await operator.settled({ retry: false });
    return {
      ...operator,
      child: () => client.get(kind, 'child'),
      async edit(patch) {
        await client.patch(kind, 'child', patch);
        await operator.settled({ retry: false });
      },
      async state(stated: object, how = options) {
        await client.patch(Parent, 'parent', { spec: specOf(stated, how) });
        await operator.settled({ retry: false });
      },
      async restart() {
        await operator.restart();
        await operator.settled({ retry: false });
      },
    };
  }

  const events = async (reason: string) =>
    (await client.list(Event, { namespace }))
      .filter((it) => it.reason === reason)
      .map(({ message }) => message);
  return { namespace, client, start, applier, events };
}

export const managersOf = ({ metadata }) =>
  metadata.managedFields.map(({ manager, operation }) => `${manager} ${operation}`).sort();

export const workload = (pod = {}, spec = {}, container = {}) => ({
  spec: {
    selector: { matchLabels: { app: 'shop' } },
    template: {
      metadata: { labels: { app: 'shop' } },
      spec: { containers: [{ name: 'app', image: 'app:1', ...container }], ...pod },
    },
    ...spec,
  },
});

/** A custom kind with this schema of its spec. */
export function customKind(kind: string, spec: object) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group.group}` },
    spec: {
      group: group.group,
      scope: group.scope,
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
  return { kind: defineResource({ ...group, kind, plural }), crd };
}

/** The status of a Deployment whose one replica is available. */
export const rolledOut = (observedGeneration = 1) => ({
  observedGeneration,
  replicas: 1,
  updatedReplicas: 1,
  readyReplicas: 1,
  availableReplicas: 1,
  conditions: [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ],
});
