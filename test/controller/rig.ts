import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { onTestFinished } from 'vitest';

export const ofConfigMaps = (options) =>
  defineController({ name: 'test', for: { kind: ConfigMap, namespaces: ['default'] }, ...options });

/** Runs the controllers on an in-memory cluster of their own, until the test ends. */
export async function running(controllers, options = {}) {
  const cluster = await startFakeCluster();
  const operator = await startOperator(
    defineOperator({ name: 'op', controllers }),
    cluster,
    options,
  );
  onTestFinished(async () => {
    await operator.stop();
    await cluster.stop();
  });
  const { client } = cluster;
  const write = (name, data = {}) => client.apply(ConfigMap, { metadata: { name }, data });
  const settled = () => operator.settled({ retry: false });
  return {
    client,
    operator,
    write,
    put: (name, data = {}) => write(name, data).then(settled),
    remove: (name) => client.delete(ConfigMap, name).then(settled),
  };
}
