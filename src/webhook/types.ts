import type { Client } from '../client/types.js';
import type { HasFlags } from '../definition/flags.js';
import type { Resource } from '../objects/resource.js';
import type { LabelQuery } from '../objects/selectors.js';
import type { KubernetesObject, Mutable, ObjectMeta, UnknownObject } from '../objects/types.js';
import type { Webhook } from '../runtime/operator.js';
import type { Logger } from '../support/log.js';

export type Operation = 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';

/** Who sent a request, as the API server authenticated them. */
export interface UserInfo {
  readonly username: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}

export interface WebhookContext extends HasFlags {
  /** The uncached client. Its RBAC comes from the operator's `rules`. */
  readonly live: Client;
  readonly log: Logger;
  /** Aborts when the API server stops waiting. */
  readonly signal: AbortSignal;
}

export interface AdmissionContext<
  T extends KubernetesObject = KubernetesObject,
> extends WebhookContext {
  readonly operation: Operation;
  /** The stored object, on `UPDATE` and `DELETE`. */
  readonly oldObject: T | undefined;
  /** Absent for a cluster-scoped kind. */
  readonly namespace: string | undefined;
  /** Absent while the server has yet to generate it. */
  readonly name: string | undefined;
  readonly subresource: string | undefined;
  /** Nothing will be stored, so change nothing elsewhere. */
  readonly dryRun: boolean;
  readonly user: UserInfo;
  /** Shows the client a warning, whatever the verdict. */
  warn(this: void, message: string): void;
}

/** Which requests a webhook sees, and how the API server calls it. */
export interface AdmissionOptions<T extends KubernetesObject> {
  readonly for: Resource<T>;
  /** Default `CREATE` and `UPDATE`. */
  readonly operations?: readonly Operation[];
  /** Such as `status`: it sees these too. */
  readonly subresources?: readonly string[];
  /** Default: all, but see the manual for built-in kinds. */
  readonly namespaces?: readonly string[];
  readonly namespaceLabels?: LabelQuery;
  readonly labels?: LabelQuery;
  /** CEL expressions that must all be true for the webhook to be called. */
  readonly matchConditions?: readonly { readonly name: string; readonly expression: string }[];
  /** What happens to a request when the webhook cannot be reached. Default `Fail`. */
  readonly failurePolicy?: 'Fail' | 'Ignore';
  /** Milliseconds, from 1 to 30 seconds. Default 10 seconds. */
  readonly timeout?: number;
  /** Default `/validate-GROUP-VERSION-KIND` or `/mutate-GROUP-VERSION-KIND`. */
  readonly path?: string;
}

export interface ValidatingWebhookOptions<T extends KubernetesObject> extends AdmissionOptions<T> {
  /** Throws to deny. On `DELETE`, `object` is the stored one. */
  validate(object: NoInfer<T>, ctx: AdmissionContext<NoInfer<T>>): void | Promise<void>;
}

/** A writable object on its way in. A new one has no UID yet, and perhaps no name. */
export type Incoming<T> = Mutable<Omit<T, 'metadata'> & { metadata: ObjectMeta }>;

export interface MutatingWebhookOptions<T extends KubernetesObject> extends AdmissionOptions<T> {
  readonly operations?: readonly ('CREATE' | 'UPDATE')[];
  /** `IfNeeded` runs it again when a later webhook changes the object. Default `Never`. */
  readonly reinvocationPolicy?: 'Never' | 'IfNeeded';
  /** Edits `object`, or returns a changed copy. Throws to deny. */
  mutate(
    object: Incoming<NoInfer<T>>,
    ctx: AdmissionContext<NoInfer<T>>,
  ): void | Incoming<NoInfer<T>> | Promise<void | Incoming<NoInfer<T>>>;
}

/** The top-level fields to replace. Of the metadata, only labels and annotations can change. */
export type Converted<T> = Omit<T, keyof KubernetesObject> & {
  readonly metadata?: Pick<ObjectMeta, 'labels' | 'annotations'>;
};

/** One version of a kind, with its ways to and from the hub version. */
export interface Spoke<Hub = UnknownObject, T = UnknownObject> {
  readonly kind: Resource & { readonly '~object'?: T };
  toHub(object: NoInfer<T>, ctx: WebhookContext): Converted<Hub> | Promise<Converted<Hub>>;
  fromHub(object: Hub, ctx: WebhookContext): Converted<NoInfer<T>> | Promise<Converted<NoInfer<T>>>;
}

export interface ConversionWebhookOptions<
  Hub extends KubernetesObject,
  Spokes extends readonly unknown[],
> {
  /** The version that every other one converts through. */
  readonly hub: Resource<Hub>;
  readonly spokes: { readonly [I in keyof Spokes]: Spoke<NoInfer<Hub>, Spokes[I]> };
  /** Default `/convert`, which several kinds can share. */
  readonly path?: string;
}

/** A validating or mutating webhook, with its defaults filled in. */
export interface AdmissionWebhook
  extends Webhook, Omit<AdmissionOptions<KubernetesObject>, 'path'> {
  readonly type: 'validating' | 'mutating';
  readonly operations: readonly Operation[];
  readonly timeout: number;
  readonly reinvocationPolicy?: 'Never' | 'IfNeeded';
  admit(object: unknown, ctx: AdmissionContext): unknown;
}

export interface ConversionWebhook extends Webhook {
  readonly type: 'conversion';
  readonly hub: Resource;
  readonly spokes: readonly Spoke[];
}
