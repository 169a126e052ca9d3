/*
 * Where `recreate` saves the values of `initial` fields until the new object exists.
 *
 * A Secret's are saved in a second Secret. Another kind's numbers and booleans, such as its replicas,
 * are saved in an annotation of the parent.
 *
 * What can go wrong: another kind's text may be private, and whoever reads the parent need not be allowed
 * to read the child. So that is saved in memory only, as is everything where the parent is read-only.
 * If the old object goes while the operator is down, those fields get the stated values.
 */
import { Secret } from '../../api/core/v1.js';
import { field, merged, valueAt, type Fields } from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import { isSecret } from '../../objects/resource.js';
import type { KubernetesObject, ObjectKey } from '../../objects/types.js';
import type { ApplyCall } from './apply-call.js';
import { markFor, referenceTo } from './child-mark.js';
import { carriedPrefix } from './ownership.js';

function idOf({ target: { cluster, kind, key } }: ApplyCall): string {
  return `${cluster.name} ${referenceTo(kind, key)}`;
}

/** The Secret that holds a Secret's values while it is replaced. Absent for other kinds. */
function holderKeyOf({ target: { kind, key }, intent }: ApplyCall): ObjectKey | undefined {
  if (!isSecret(kind) || intent.initial.length === 0) return undefined;
  return { namespace: key.namespace, name: `kubeloop-recreate-${shortHash(key.name, 20)}` };
}

async function holderOf(call: ApplyCall): Promise<KubernetesObject | undefined> {
  const { tracked, target, source, childSet } = call;
  const key = holderKeyOf(call);
  const holder = key && (await tracked.getFrom(target.cluster, source, key));
  const relation = holder && childSet!.relationOf(holder, target.cluster, target.kind);
  return relation === 'child' || relation === 'former' ? holder : undefined;
}

export async function save(call: ApplyCall, values: Fields): Promise<void> {
  const { context, tracked, target, intent, childSet } = call;
  const key = holderKeyOf(call);
  if (!key) {
    (context.memory.carried ??= new Map()).set(idOf(call), values);
    return saveOnParent(call, values);
  }
  const earlier = await holderOf(call);
  if (earlier) await tracked.client.delete(target.kind, earlier);
  const { labels, ownerReferences } = intent.whole.metadata;
  const mark = markFor(childSet!.identity, { ...target, key }, call.link === 'none');
  const annotations = { [childSet!.ownership.mark]: JSON.stringify(mark) };
  await tracked.client.create(Secret, {
    metadata: merged(key, { labels, ownerReferences, annotations }),
    data: { values: Buffer.from(JSON.stringify(values)).toString('base64') },
  });
}

export async function saved(call: ApplyCall): Promise<Fields> {
  const text = valueAt(await holderOf(call), ['data', 'values']);
  if (typeof text === 'string') return JSON.parse(Buffer.from(text, 'base64').toString()) as Fields;
  return call.context.memory.carried?.get(idOf(call)) ?? savedOnParent(call);
}

export async function dropSaved(
  call: ApplyCall,
  stored: KubernetesObject,
): Promise<KubernetesObject> {
  call.context.memory.carried?.delete(idOf(call));
  await saveOnParent(call, {});
  const holder = await holderOf(call);
  if (holder) await call.tracked.client.delete(call.target.kind, holder);
  return stored;
}

function annotationOf(call: ApplyCall): string {
  return `${carriedPrefix}${shortHash(idOf(call), 20)}`;
}

/** The values that are numbers or booleans, as the stated ones are. Whoever edits the parent can forge no more than those. */
function plainValuesOf({ intent, target }: ApplyCall, values: unknown): Fields {
  const entries = intent.initial.flatMap(({ path, digest }) => {
    const value = field(values, digest);
    const isPlain = ['number', 'boolean'].includes(typeof value) && !isSecret(target.kind);
    return isPlain && typeof value === typeof valueAt(intent.whole, path)
      ? [[digest, value] as const]
      : [];
  });
  return Object.fromEntries(entries);
}

/** With no value to save, it removes the annotation. */
async function saveOnParent(call: ApplyCall, values: Fields): Promise<void> {
  const { parent } = call.childSet!;
  const name = annotationOf(call);
  const plain = plainValuesOf(call, values);
  const text = Object.keys(plain).length > 0 ? JSON.stringify(plain) : undefined;
  if (parent.readOnly || parent.object.metadata.annotations?.[name] === text) return;
  await parent.patch(() => ({ metadata: { annotations: { [name]: text ?? null } } }));
}

/** An annotation that has been damaged counts as none. */
function savedOnParent(call: ApplyCall): Fields {
  const text = call.childSet!.parent.object.metadata.annotations?.[annotationOf(call)];
  try {
    return plainValuesOf(call, JSON.parse(text ?? '{}'));
  } catch {
    return {};
  }
}
