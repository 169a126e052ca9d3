// Keeps an ordinary cluster from running the templates of a namespace that is marked for that.
//
// Each rule denies the first write by which a controller would act on a template. A controller retries
// that with its usual backoff, and nothing piles up, since nothing is made.

import { templatesOnlyLabel } from '../api/names.js';
import { cel, celList, guardOf, requestsOn } from './guard.js';

const marked = { matchLabels: { [templatesOnlyLabel]: 'true' } };
const because = `the namespace has the label ${templatesOnlyLabel}, so`;

const provisionerAnnotations = ['volume.kubernetes.io', 'volume.beta.kubernetes.io'].map(
  (prefix) => `${prefix}/storage-provisioner`,
);

/** A rule that applies to one resource. `allows` may use `variables.now` and `variables.before`. */
const rule = (resources: string[], allows: string, message: string) => ({
  expression: `!(request.resource.resource in ${celList(resources)}) || ${allows}`,
  message: `${because} ${message}`,
  reason: 'Forbidden',
});

/** Whether the request is from a controller's own account, or from the one that they may share. */
const isController = (account: string): string =>
  `variables.user in ${celList(['system:kube-controller-manager', `system:serviceaccount:kube-system:${account}`])}`;

const templates = guardOf('templates-only', {
  matchConstraints: {
    namespaceSelector: marked,
    resourceRules: [
      requestsOn('', ['pods'], 'CREATE'),
      requestsOn('apps', ['replicasets'], 'CREATE'),
      requestsOn('batch', ['jobs'], 'CREATE', 'DELETE'),
      requestsOn('', ['persistentvolumeclaims'], 'CREATE', 'UPDATE'),
      requestsOn('', ['services', 'services/status'], 'UPDATE'),
      requestsOn('*', ['*/scale'], 'UPDATE'),
    ],
  },
  variables: [
    { name: 'now', expression: 'dyn(object)' },
    { name: 'before', expression: 'dyn(oldObject)' },
    { name: 'user', expression: 'request.userInfo.username' },
  ],
  validations: [
    rule(['pods'], 'false', 'its Pods run in the members, and not in the hub'),
    rule(
      ['replicasets', 'jobs'],
      cel`object == null
        || !variables.now.metadata.?ownerReferences.orValue([]).exists(o,
          o.?controller.orValue(false) && o.kind in ['Deployment', 'CronJob'])`,
      'its workloads run in the members, and not in the hub',
    ),
    // In the hub a Job with a deadline fails, as it gets no Pod. To delete it would delete its copies.
    // Where the controllers share one account, the one for expiry is known by deleting in the foreground.
    rule(
      ['jobs'],
      cel`variables.user != 'system:serviceaccount:kube-system:ttl-after-finished-controller'
        && !(variables.user == 'system:kube-controller-manager' && object == null
          && has(variables.before.spec.ttlSecondsAfterFinished)
          && dyn(request.options).?propagationPolicy.orValue('') == 'Foreground')`,
      'a Job does not expire in the hub',
    ),
    rule(
      ['persistentvolumeclaims'],
      `oldObject != null || !(${isController('statefulset-controller')})`,
      "a StatefulSet's claims are made in the members, and not in the hub",
    ),
    // An autoscaler needs no metrics to force replicas into its bounds, which are meant for one member.
    {
      expression: cel`request.?subResource.orValue('') != 'scale'
        || !(${isController('horizontal-pod-autoscaler')})`,
      message: `${because} its autoscalers act in the members, and not in the hub`,
      reason: 'Forbidden',
    },
    // A provisioner acts only on a claim that one of these annotations hands to it.
    rule(
      ['persistentvolumeclaims'],
      cel`${celList(provisionerAnnotations)}.all(a,
        !variables.now.metadata.?annotations[?a].hasValue()
        || oldObject != null && variables.before.metadata.?annotations[?a].hasValue())`,
      'a claim gets no volume in the hub, and cannot have a storage-provisioner annotation',
    ),
    // A cloud's controller adds its finalizer before it makes a load balancer.
    rule(
      ['services'],
      cel`variables.now.metadata.?finalizers.orValue([]).all(f,
        !f.matches('load-?balancer|^service[.](k8s|eks)[.]|^gke[.]networking[.]io/')
        || f in variables.before.metadata.?finalizers.orValue([]))`,
      'a Service gets no load balancer in the hub',
    ),
    rule(
      ['services'],
      cel`size(variables.now.?status.?loadBalancer.?ingress.orValue([])) == 0
        || variables.now.status.loadBalancer == variables.before.status.loadBalancer
        || dyn(request.options).?fieldManager.orValue('').startsWith('federation')`,
      'a Service gets no address in the hub',
    ),
  ],
});

// A volume is in no namespace, so this is evaluated once for each marked one.
const volumes = guardOf(
  'templates-only-volumes',
  {
    // A failure to read the Namespaces must not stop every volume in the hub.
    failurePolicy: 'Ignore',
    paramKind: { apiVersion: 'v1', kind: 'Namespace' },
    matchConstraints: { resourceRules: [requestsOn('', ['persistentvolumes'], 'UPDATE')] },
    validations: [
      {
        expression: cel`
          has(oldObject.spec.claimRef)
          || object.spec.?claimRef.?namespace.orValue('') != params.metadata.name`,
        message: `${because} a claim gets no volume in the hub`,
        reason: 'Forbidden',
      },
    ],
  },
  { paramRef: { selector: marked, parameterNotFoundAction: 'Allow' } },
);

const labelOf = (object: string): string =>
  `${object}.metadata.?labels[?'${templatesOnlyLabel}'].orValue('')`;

// A Role with wildcards lets a tenant edit its own Namespace, also through the subresources.
const label = guardOf('templates-only-label', {
  matchConstraints: {
    objectSelector: marked,
    resourceRules: [
      requestsOn('', ['namespaces', 'namespaces/status', 'namespaces/finalize'], 'UPDATE'),
    ],
  },
  validations: [
    {
      expression: cel`
        ${labelOf('object')} == 'true'
        || authorizer.group('').resource('namespaces').check('patch').allowed()`,
      message: `only someone who may patch every namespace can take the label ${templatesOnlyLabel} off`,
      reason: 'Forbidden',
    },
  ],
});

export const hubGuards = [templates, volumes, label];
