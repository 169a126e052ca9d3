import { field, isRecord } from '../../../objects/json.js';
import { messageOf } from '../../../support/errors.js';
import type { Cluster } from '../kinds/call.js';
import { renameEvent } from '../kinds/events.js';
import { listOf, recordOf, type Doc } from '../model/document.js';
import type { Kind } from '../model/kind.js';
import { unclassified } from '../model/status.js';
import { postReview } from './post.js';

const conversionTimeout = 30;

/** Objects of any version of a resource, in the version of `to`. */
async function convertAll(
  cluster: Cluster,
  to: Kind,
  objects: readonly Doc[],
): Promise<readonly Doc[]> {
  const foreign = objects.filter(({ apiVersion }) => apiVersion !== to.apiVersion);
  if (foreign.length === 0) return objects;
  const converted = (await convertForeign(cluster, to, foreign)).values();
  return objects.map((object) =>
    object.apiVersion === to.apiVersion ? object : converted.next().value!,
  );
}

export async function convert(cluster: Cluster, to: Kind, object: Doc): Promise<Doc> {
  return object.apiVersion === to.apiVersion
    ? object
    : (await convertAll(cluster, to, [object]))[0]!;
}

async function convertForeign(cluster: Cluster, to: Kind, objects: Doc[]): Promise<Doc[]> {
  const { apiVersion, custom } = to;
  // Events are the one built-in resource that is served in two forms.
  if (!custom) return objects.map((event) => to.decode(renameEvent(event, apiVersion)));
  if (!custom.converter) return objects.map((object) => custom.refresh({ ...object, apiVersion }));
  try {
    const request = { desiredAPIVersion: apiVersion, objects };
    const review = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'ConversionReview', request };
    const response = await postReview(custom.converter, review, conversionTimeout, cluster.signal);
    const { status, message } = recordOf(response.result);
    if (status !== 'Success') throw new Error(messageOf(message ?? 'the result is not Success'));
    const results = listOf<unknown>(response.convertedObjects);
    if (results.length !== objects.length) {
      throw new Error(`returned ${results.length} objects, expected ${objects.length}`);
    }
    return objects.map((original, i) => acceptConverted(to, original, results[i]));
  } catch (error) {
    const from = `${objects[0]!.apiVersion}, Kind=${to.kind}`;
    throw unclassified(`conversion webhook for ${from} failed: ${messageOf(error)}`);
  }
}

/** A webhook may change labels and annotations, but no other metadata. */
function acceptConverted(to: Kind, original: Doc, result: unknown): Doc {
  if (!isRecord(result) || result.apiVersion !== to.apiVersion || result.kind !== to.kind) {
    throw new Error(`returned an object that is not a ${to.kind} of ${to.apiVersion}`);
  }
  for (const name of ['name', 'namespace', 'uid'] as const) {
    if (field(result.metadata, name) === original.metadata[name]) continue;
    throw new Error(`must have the same ${name}`);
  }
  const { labels, annotations } = recordOf(result.metadata);
  return to.decode({ ...result, metadata: { ...original.metadata, labels, annotations } });
}

/** Stored objects as a read of `kind` gives them. */
export async function present(
  cluster: Cluster,
  kind: Kind,
  stored: readonly Doc[],
): Promise<readonly Doc[]> {
  const { custom, rules } = kind;
  // The schema may have changed since an object was written.
  const refreshed = custom
    ? stored.map(
        (object) => custom.versions.get(object.apiVersion)?.custom!.refresh(object) ?? object,
      )
    : stored;
  const objects = await convertAll(cluster, kind, refreshed);
  return rules.show ? objects.map((object) => rules.show!(object, cluster.gates)) : objects;
}

export async function presentOne(cluster: Cluster, kind: Kind, stored: Doc): Promise<Doc> {
  return (await present(cluster, kind, [stored]))[0]!;
}

export function toStorage(cluster: Cluster, kind: Kind, object: Doc): Promise<Doc> {
  return convert(cluster, cluster.catalog.sibling(kind, kind.storageVersion)!, object);
}
