import { types } from '../support/http.js';
import { pathOf } from './kinds.js';

const finalizers = ['example.com/a', 'example.com/b'];

/**
 * The next random request. `seen` has the replies so far that held an object, by path, so that
 * requests can carry present and stale UIDs and versions.
 */
export function nextRequest(dice, kind, namespace, seen) {
  const { pick, maybe, mostly, some, map, chance } = dice;
  const name = pick('a', 'a', 'b');
  const collection = pathOf(kind, namespace);
  const path = `${collection}/${name}`;
  const history = seen.get(path) ?? [];
  const known = chance(0.85) ? history.at(-1) : pick(...history);
  const subresource =
    kind.subresources.length > 0 ? maybe(0.3, pick(...kind.subresources)) : undefined;
  const target = subresource ? `${path}/${subresource}` : path;
  const query = () => ({
    fieldManager: pick('one', 'two', 'three'),
    dryRun: maybe(0.07, 'All'),
    fieldValidation: maybe(0.1, pick('Strict', 'Ignore')),
  });
  const identity = (probability) => ({
    uid: maybe(probability / 2, known?.metadata.uid ?? 'other'),
    resourceVersion: maybe(probability, known?.metadata.resourceVersion ?? '1'),
  });
  const owner = (uid) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    name: uid,
    uid,
    controller: maybe(0.3, true),
  });

  function object(preconditions) {
    if (subresource === 'scale') {
      const spec = { replicas: mostly(pick(0, 1, 2, 4), -1) };
      return {
        apiVersion: 'autoscaling/v1',
        kind: 'Scale',
        metadata: { name, ...identity(preconditions) },
        spec,
      };
    }
    return whole(preconditions);
  }

  function whole(preconditions) {
    const metadata = {
      name,
      ...identity(preconditions),
      labels: maybe(0.6, mostly(map(['app', 'tier'], ['x', 'y']), { 'a b': 'x' }, { app: '-' })),
      annotations: maybe(0.25, mostly(map(['note', 'a.b/c'], ['1', '2']), { 'a/b/c': '' })),
      finalizers: maybe(0.2, mostly(some(...finalizers), ['plain'])),
      ownerReferences: maybe(0.1, some('o1', 'o2').map(owner)),
    };
    const status = kind.status && maybe(subresource === 'status' ? 0.95 : 0.1, kind.status(dice));
    const content = subresource === 'status' && chance(0.6) ? {} : kind.content(dice);
    return {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata,
      ...content,
      status,
      stray: maybe(0.02, 1),
    };
  }

  const patch = (type, body, extra = {}) => ({
    method: 'PATCH',
    path: target,
    type: types[type],
    query: { ...query(), ...extra },
    body,
  });

  function create() {
    const body = { ...whole(0), ...kind.content(dice) };
    const naming = mostly(
      { name },
      { name: 'Bad_Name' },
      { name: undefined },
      { namespace: 'default' },
    );
    Object.assign(body.metadata, chance(0.08) ? { name: undefined, generateName: 'gen-' } : naming);
    return { method: 'POST', path: collection, query: query(), body };
  }

  function replace() {
    const body = object(0.7);
    if (!known || subresource === 'scale' || chance(0.4))
      return { method: 'PUT', path: target, query: query(), body };
    const { labels, finalizers } = body.metadata;
    const metadata = {
      ...known.metadata,
      managedFields: undefined,
      ...pick({}, { labels }, { finalizers }),
    };
    const status = body.status ?? known.status;
    return { method: 'PUT', path: target, query: query(), body: { ...known, metadata, status } };
  }

  function partial() {
    const { metadata, apiVersion: _apiVersion, kind: _kind, ...content } = object(0.15);
    const removal = pick({ finalizers: null }, { labels: { app: null } }, { annotations: null });
    return pick(content, { metadata }, { metadata, ...content }, { metadata: removal });
  }

  function strategic() {
    const dropFinalizer = {
      metadata: { '$deleteFromPrimitiveList/finalizers': [pick(...finalizers)] },
    };
    const directives = subresource
      ? undefined
      : maybe(0.4, pick(kind.directives?.(dice), dropFinalizer));
    return patch('strategic', directives ?? partial());
  }

  function operations() {
    const pointers = [
      '/metadata/labels/app',
      '/metadata/finalizers/0',
      '/metadata/annotations/note',
      ...kind.pointers,
    ];
    const operation = () => ({
      op: pick('add', 'add', 'remove', 'replace', 'test', 'copy', 'move'),
      path: pick(...pointers),
      from: '/metadata/labels/tier',
      value: pick('x', 'yy'),
    });
    return patch('json', [operation(), ...(chance(0.2) ? [operation()] : [])]);
  }

  function rewriteOwners() {
    const fieldsV1 = { 'f:metadata': { 'f:labels': { 'f:app': {} } } };
    const entry = {
      manager: 'one',
      operation: pick('Apply', 'Update'),
      apiVersion: kind.apiVersion,
      fieldsType: 'FieldsV1',
      fieldsV1,
    };
    return patch('merge', {
      metadata: { managedFields: pick([{}], [], [entry], [entry], [{ manager: 'x' }]) },
    });
  }

  function remove() {
    const body = {
      propagationPolicy: maybe(0.25, pick('Background', 'Foreground', 'Orphan')),
      preconditions: maybe(0.3, identity(0.8)),
      dryRun: maybe(0.1, ['All']),
    };
    if (chance(0.9)) return { method: 'DELETE', path, body };
    return { method: 'DELETE', path: collection, query: { labelSelector: 'app=x' } };
  }

  const list = () => ({
    method: 'GET',
    path: collection,
    query: {
      labelSelector: maybe(
        0.4,
        mostly(pick('app=x', 'app', '!tier', 'app in (x,y),tier!=x'), 'a b'),
      ),
      fieldSelector: maybe(0.3, pick('metadata.name=a', 'metadata.name!=a', 'spec.color=red')),
      limit: maybe(0.3, pick(1, 2)),
    },
  });
  const apply = () => patch('apply', object(0.1), { force: maybe(0.5, true) });
  const merge = () => patch('merge', partial());
  const get = () => ({ method: 'GET', path: target });

  if (history.length === 0 && chance(0.7)) return pick(create, create, apply)();
  const rare = chance(0.03) ? rewriteOwners : undefined;
  return (
    rare ??
    pick(
      create,
      replace,
      replace,
      apply,
      apply,
      apply,
      apply,
      merge,
      merge,
      strategic,
      operations,
      remove,
      list,
      get,
    )
  )();
}
