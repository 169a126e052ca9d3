import {
  createClient,
  defineController,
  defineOperator,
  defineResource,
  type Controller,
  type ObjectOf,
  type Resource,
} from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startCluster, startOperator, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { Greeting } from '../../../examples/greeting/greeter.js';
import { freshNamespace } from '../../support/operators.js';

const names = { group: 'example.com', version: 'v1', scope: 'Namespaced' } as const;
export const Widget = defineResource({ ...names, kind: 'Widget', plural: 'widgets' });
export const Part = defineResource({ ...names, kind: 'Part', plural: 'parts' });
export const Strict = defineResource({
  ...names,
  kind: 'Strict',
  plural: 'stricts',
  status: {
    type: 'object',
    properties: {
      known: { type: 'string' },
      nested: { type: 'object', properties: { mode: { type: 'string', default: 'auto' } } },
    },
  },
});
export type Widget = ObjectOf<typeof Widget>;

/** A kind whose CRD is not installed. */
export const kindNamed = (kind: string) =>
  defineResource({ ...names, kind, plural: `${kind.toLowerCase()}s` });

export let cluster: RealCluster;

export function useCluster() {
  beforeAll(async () => {
    cluster = await startCluster({ crds: [Widget, Part, Strict, Greeting] });
  });
  afterAll(() => cluster?.stop());
}

type Options = Partial<Omit<Controller<Widget>, 'for'>> & { for?: object };

/** A namespace of its own, and a controller of the Widgets in it whose runs are recorded. */
export async function world() {
  const namespace = await freshNamespace(cluster.client);
  const client = createClient({
    connection: { ...cluster.connection, namespace },
    fieldManager: 'someone',
  });
  onTestFinished(() => client.close());
  const runs: string[] = [];
  return {
    namespace,
    client,
    /** The names that were reconciled since the last call. */
    takeRuns: () => runs.splice(0).sort(),
    add: (name: string, spec = {}, metadata = {}) =>
      client.create(Widget, { metadata: { name, ...metadata }, spec }),
    edit: (name: string, spec) => client.patch(Widget, name, { spec }),
    put: (name: string, data = {}, labels = {}) =>
      client.apply(ConfigMap, { metadata: { name, labels }, data }),
    names: async (kind: Resource, inNamespace = namespace) =>
      (await client.list(kind, { namespace: inNamespace })).map(({ metadata }) => metadata.name),
    async start(options: Options, testOptions: Parameters<typeof startOperator>[2] = {}) {
      const controller = defineController({
        name: 'test',
        ...options,
        for: { kind: Widget, namespaces: [namespace], ...options.for },
        reconcile(object, ctx) {
          runs.push(object.metadata.name);
          return options.reconcile?.(object, ctx);
        },
      });
      const operator = await startOperator(
        defineOperator({ name: 'op', controllers: [controller] }),
        cluster,
        { installCrds: false, ...testOptions },
      );
      onTestFinished(() => operator.stop());
      return {
        ...operator,
        /** Settles without retrying, and gives the errors of the keys that fail. */
        async errors() {
          await operator.settled({ retry: false });
          return operator.failures.map(({ error }) => error);
        },
        /** The writes since the last call, in short. */
        written: () =>
          operator
            .takeWrites()
            .map(
              ({ verb, kind, name, subresource }) =>
                `${verb} ${kind} ${name}${subresource ? `/${subresource}` : ''}`,
            ),
        sent: (verb: string, kind: string) =>
          operator.requests.filter((it) => it.verb === verb && it.kind === kind),
        logged: (level: string) => operator.logs.filter((it) => it.level === level),
      };
    },
  };
}

export const deployment = (name: string, container = {}, spec = {}) => ({
  metadata: { name },
  spec: {
    ...spec,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: {
        containers: [
          {
            name: 'app',
            image: 'app:1',
            ports: [{ containerPort: 80 }],
            resources: { requests: { cpu: '0.5' } },
            ...container,
          },
        ],
      },
    },
  },
});
