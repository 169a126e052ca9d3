import { field, valueAt } from '../../../objects/json.js';
import { formatLabels, parseLabels, type LabelQuery } from '../../../objects/selectors.js';
import { convert } from '../admission/conversion.js';
import { difference, intersection, setOfPath, union, type FieldSet } from '../fields/field-set.js';
import { entriesOf, ownersOf, sameOwner, type Owner } from '../fields/owners.js';
import type { Writer } from '../fields/update.js';
import { builtInFormat } from '../kinds/built-in.js';
import { hasStatus, type Call } from '../kinds/call.js';
import { stepsOfPath } from '../kinds/custom.js';
import { draftOf, withValueAt, type Doc } from '../model/document.js';
import { invalidValue } from '../model/field-errors.js';
import type { Format, Kind } from '../model/kind.js';
import { badRequest, internalError, invalid, unclassified } from '../model/status.js';
import { decodeValue } from '../schema/decode.js';

/** How a URL shows an object: whole, or as its Scale. */
export interface Endpoint {
  readonly format: Format;
  readonly writer: Writer;
  view(object: Doc): Doc;
  /** The draft that results from writing `edited` in place of the view of `live`. */
  toDraft(live: Doc, edited: Doc): Doc;
  /** The view as a reply has it. */
  reply(object: Doc): Doc;
}

const scaleFormat = builtInFormat('autoscaling/v1', 'Scale', 'autoscaling.v1.Scale');
/** The count that a patch or a webhook sees when a custom object has none. */
const unset = -(2 ** 31);
const scaleReplicas = setOfPath(['spec', 'replicas']);

export function endpointOf(call: Call): Endpoint {
  return call.subresource === 'scale' ? scaleEndpoint(call) : wholeEndpoint(call);
}

function blankOf({ apiVersion, kind, shape }: Format): Doc {
  const zero = shape.name ? decodeValue(shape, {}, '', { defaults: false }) : {};
  return { metadata: {}, ...(zero as object), apiVersion, kind };
}

function ignoredBy({ kind, subresource }: Call): FieldSet | undefined {
  if (subresource !== 'status') return hasStatus(kind) ? setOfPath(['status']) : undefined;
  return [['spec'], ...(kind.rules.keptByStatus ?? [])]
    .map(setOfPath)
    .reduce((a, b) => union(a, b)!);
}

function wholeEndpoint(call: Call): Endpoint {
  const { cluster, kind, manager, subresource } = call;
  const sibling = (apiVersion: string): Kind | undefined =>
    cluster.catalog.sibling(kind, apiVersion);
  return {
    format: kind,
    writer: {
      manager,
      subresource,
      apiVersion: kind.apiVersion,
      ignored: ignoredBy(call),
      blank: () => blankOf(kind),
      shapeOf: (apiVersion) => sibling(apiVersion)?.shape,
      convert: (object, apiVersion) => convert(cluster, sibling(apiVersion)!, object),
    },
    view: (object) => object,
    toDraft: (_live, edited) => edited,
    reply: (object) => object,
  };
}

function scaleEndpoint({ kind, manager, subresource }: Call): Endpoint {
  const { apiVersion } = scaleFormat;
  const replicasPath = stepsOfPath(kind.scale!.specReplicasPath);
  const replicas = setOfPath(replicasPath);
  return {
    format: scaleFormat,
    writer: {
      manager,
      subresource,
      apiVersion,
      ignored: undefined,
      blank() {
        if (!kind.custom) return blankOf(scaleFormat);
        throw unclassified(
          'failed to create manager for existing fields: nobody owns the replicas',
        );
      },
      shapeOf: () => scaleFormat.shape,
      convert: async (object) => object,
    },
    view(object) {
      const owners = ownersOf(object.metadata.managedFields)
        .filter(({ fields }) => intersection(fields, replicas))
        .map((owner) => ({ ...owner, apiVersion, fields: scaleReplicas }));
      return draftOf(scaleOf(kind, object), { managedFields: entriesOf(owners) });
    },
    toDraft(live, scale) {
      const count = Number(field(scale.spec, 'replicas') ?? 0);
      if (count === unset)
        throw badRequest(
          `the spec replicas field "${kind.scale!.specReplicasPath}" cannot be empty`,
        );
      if (count < 0 && !kind.custom) {
        const cause = invalidValue('spec.replicas', count, 'must be greater than or equal to 0');
        throw invalid({ group: 'autoscaling', kind: 'Scale' }, live.metadata.name!, [cause]);
      }
      const holders = ownersOf(scale.metadata.managedFields)
        .filter(({ fields }) => intersection(fields, scaleReplicas))
        .map((owner) => ({
          ...owner,
          apiVersion: kind.apiVersion,
          fields: replicas,
        }));
      const draft = draftOf(withValueAt(live, replicasPath, count), {
        managedFields: entriesOf(
          reassign(ownersOf(live.metadata.managedFields), holders, replicas),
        ),
      });
      draft.metadata.resourceVersion =
        scale.metadata.resourceVersion ?? live.metadata.resourceVersion;
      return draft;
    },
    reply(object) {
      if (valueAt(object, replicasPath) !== undefined) return scaleOf(kind, object);
      throw internalError(
        `the spec replicas field "${kind.scale!.specReplicasPath}" does not exist`,
      );
    },
  };
}

/**
 * Gives a field to exactly the `holders`. As on a real server, an updater is not recognized across
 * the two versions, so it gets a second entry, and a new entry has no time.
 */
function reassign(owners: Owner[], holders: Owner[], fields: FieldSet): Owner[] {
  const keeps = (owner: Owner, holder: Owner): boolean =>
    owner.operation === 'Apply' && sameOwner(owner, holder);
  const earlier = owners.map((owner) =>
    holders.some((holder) => keeps(owner, holder))
      ? { ...owner, fields: union(owner.fields, fields) }
      : { ...owner, fields: difference(owner.fields, fields) },
  );
  const newcomers = holders.filter((holder) => !owners.some((owner) => keeps(owner, holder)));
  return [...earlier, ...newcomers.map((holder) => ({ ...holder, time: undefined }))];
}

function scaleOf({ scale, custom }: Kind, object: Doc): Doc {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata;
  const at = (path: string | undefined): unknown => path && valueAt(object, stepsOfPath(path));
  const selector = custom
    ? at(scale!.labelSelectorPath)
    : formatLabels(parseLabels(at('.spec.selector') as LabelQuery));
  return {
    kind: scaleFormat.kind,
    apiVersion: scaleFormat.apiVersion,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: { replicas: (at(scale!.specReplicasPath) ?? unset) || undefined },
    status: { replicas: at(scale!.statusReplicasPath) ?? 0, selector: selector || undefined },
  };
}
