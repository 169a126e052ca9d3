// Puts recorded objects back into real clusters, as a restore of etcd would.
//
// They go straight into the test cluster's own etcd, because an API server would give them new
// UIDs, generations and times, and kubeloop stores hashes of UIDs, which cannot be mapped. Only
// resourceVersions change, and the one place that refers to them is rewritten to match.
import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { Client } from 'kubeloop';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import {
  kindsThatGainedConditions,
  migrations,
  newKinds,
  withoutHealth,
  withoutNotes,
  withoutSeenAs,
  withoutInitialized,
} from './migrations.js';

/** By label. */
const restored = new Map();
const migrated = new Set();

/** The objects of one recorded file, with each `${name}` replaced by that variable. */
export function readRecorded(file: URL, variables = {}) {
  const text = readFileSync(file, 'utf8').replace(/\$\{([\w.]+)\}/g, (_, name) => variables[name]);
  return parseAllDocuments(text).map((document) => document.toJS());
}

export async function kindOf(client: Client, { apiVersion, kind }) {
  const [version, group = ''] = apiVersion.split('/').reverse();
  const found = await client.kind({ group, version, kind });
  if (!found) throw new Error(`${kind} (${apiVersion}) is no longer served`);
  return found;
}

const labelOf = (cluster, kind, { namespace, name }) =>
  [cluster !== 'hub' && cluster, kind, [namespace, name].filter(Boolean).join('/')]
    .filter(Boolean)
    .join(' ');

/** Built-in kinds other than CRDs are stored without their group. */
function etcdKey({ group, plural }, { namespace, name }) {
  const isBuiltIn = !group.includes('.') || builtInGroups.includes(group);
  return ['/registry', !isBuiltIn && group, plural, namespace, name].filter(Boolean).join('/');
}

const builtInGroups = [
  'admissionregistration',
  'coordination',
  'rbac.authorization',
  'storage',
].map((name) => `${name}.k8s.io`);

/** Resolves to the object's new resourceVersion. */
async function put(cluster, kind, object): Promise<string> {
  const { resourceVersion: _old, ...metadata } = object.metadata;
  const base64 = (text) => Buffer.from(text).toString('base64');
  const reply = await cluster.postToEtcd('/v3/kv/put', {
    key: base64(etcdKey(kind, metadata)),
    value: base64(JSON.stringify({ ...object, metadata })),
  });
  return reply.header.revision;
}

/** Owners go before their children, which the garbage collector would otherwise delete. */
function restoreOrder({ kind, metadata }) {
  if (kind.endsWith('PropagatedVersion')) return 2;
  return metadata.ownerReferences ? 1 : 0;
}

/** What a user put into an object or reads from it: all but the server's and kubeloop's records. */
function contentOf({ metadata: { labels, annotations }, ...rest }) {
  const others = (map = {}) =>
    Object.entries(map).filter(([key]) => !key.startsWith('kubeloop.dev/'));
  return { ...rest, labels: others(labels), annotations: others(annotations) };
}

/**
 * Restores a scene's file for each cluster, and checks that each object reads back whole through
 * today's CRDs. The hub is named `hub`. `hubAlias` is its name where it is also a member.
 */
export async function restore(scene: URL, clusters, { variables = {}, hubAlias = 'hub' } = {}) {
  const entries = Object.entries<{ client: Client }>(clusters)
    .flatMap(([name, cluster]) =>
      readRecorded(new URL(`${scene.href}.${name}.yaml`), variables).map((object) => ({
        name,
        cluster,
        object,
        label: labelOf(name, object.kind, object.metadata),
      })),
    )
    .sort((a, b) => restoreOrder(a.object) - restoreOrder(b.object));
  const versions = new Map<string, string>();
  const kinds = new Map();
  for (const { name, cluster, object, label } of entries) {
    restored.set(label, object);
    // A PropagatedVersion names its copies' versions. One that was out of date stays so.
    for (const it of object.status?.clusterVersions ?? []) {
      const member = it.clusterName === hubAlias ? 'hub' : it.clusterName;
      it.version = it.version.replace(
        /^rv:(\d+)/,
        (_, old) => `rv:${versions.get(`${member} ${old}`) ?? 0}`,
      );
    }
    const kind = await kindOf(cluster.client, object);
    kinds.set(object, kind);
    const resourceVersion = await put(cluster, kind, object);
    versions.set(`${name} ${object.metadata.resourceVersion}`, resourceVersion);
    object.metadata.resourceVersion = resourceVersion;
    expect(await cluster.client.get(kind, object), label).toMatchObject(object);
  }

  return {
    /** The recorded object of a label such as `Site shop/blog` or `east ConfigMap shop/menu`. */
    recorded(label: string) {
      const entry = entries.find((it) => it.label === label);
      if (!entry) throw new Error(`${label} was not recorded`);
      return entry.object;
    },
    /** By label, what became of each recorded object that is no longer as it was. */
    async changes() {
      const changes = {};
      for (const { cluster, object, label } of entries) {
        let now = await cluster.client.get(kinds.get(object), object);
        if (now && !object.status && kindsThatGainedConditions.includes(object.kind)) {
          const { status: _gained, ...rest } = now;
          now = rest;
        }
        if (now?.kind.startsWith('Federated')) now = withoutHealth(now);
        if (now?.kind === 'PropagatedVersion') now = withoutNotes(now);
        if (now?.kind === 'Namespace') now = withoutInitialized(now);
        if (now?.kind === 'NamespaceInitTarget') now = withoutSeenAs(now);
        if (!now) changes[label] = 'deleted';
        else if (now.metadata.uid !== object.metadata.uid) changes[label] = 'recreated';
        else if (!isDeepStrictEqual(contentOf(now), contentOf(object))) changes[label] = 'edited';
      }
      return changes;
    },
  };
}

/** The labels of the objects that an operator wrote since the last call, apart from migrations. */
export function written(operator): string[] {
  const labels = operator.takeWrites().flatMap((write) => {
    const label = labelOf(write.cluster, write.kind, write);
    const recorded = restored.get(label);
    // Each parent that applies a shared object migrates its own annotation.
    const id = `${label} ${Object.keys(write.body?.metadata?.annotations ?? {}).join()}`;
    const isFirstStatus =
      write.subresource === 'status' && kindsThatGainedConditions.includes(write.kind);
    const isMigration =
      !migrated.has(id) &&
      (isFirstStatus ||
        (write.verb === 'create' && newKinds.includes(write.kind)) ||
        (recorded && migrations.some((matches) => matches(write, recorded))));
    migrated.add(id);
    return isMigration ? [] : label;
  });
  return [...new Set<string>(labels)].sort();
}
