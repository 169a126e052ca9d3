// Keeps a namespaced policy from giving its author a right that the author lacks in the hub.
//
// The operator reads every object and writes to every member, and cannot learn who wrote a policy.
// So the API server asks its authorizer, for each kind that a policy reaches:
//
//   list    to place objects of the kinds that make up an application;
//   patch   to override, to pre-empt, to overwrite or to preserve; and to place any other kind, since
//           a namespaced policy goes before an administrator's, and could keep a quota from a member.
//
// A patch is answered with the object, so that right includes reading. An edit or a deletion needs the
// rights for the policy as it was, too.

import { kubeloopAnnotations } from '../api/names.js';
import { OverridePolicy, policyGroup, PropagationPolicy } from '../api/policy.js';
import { dependencyKinds } from './dependencies.js';
import { cel, celList, guardOf, requestsOn } from './guard.js';
import { rbacGroup, rbacRefusal } from './refusals.js';

/**
 * A question to the authorizer costs 350,000, an expression may cost a million, and a policy ten. So
 * each question is a validation of its own, and their number is limited.
 */
export const maxCheckedKinds = 24;

const applicationResources = [
  'configmaps',
  'secrets',
  'services',
  'serviceaccounts',
  'persistentvolumeclaims',
  'pods',
  ...['deployments', 'statefulsets', 'daemonsets', 'replicasets'].map((it) => `${it}.apps`),
  'jobs.batch',
  'cronjobs.batch',
  'horizontalpodautoscalers.autoscaling',
  'ingresses.networking.k8s.io',
  'poddisruptionbudgets.policy',
];

// Admission has no discovery, so the plural is the regular one. For a kind with another, it names a
// resource that nobody has been granted, and the policy is refused.
const resourceOfSelector = cel`
  [s.kind.lowerAscii()].map(k,
    k == 'endpoints' ? k
    : k.matches('(s|x|z|ch|sh)$') ? k + 'es'
    : k.matches('[^aeiou]y$') ? k.substring(0, size(k) - 1) + 'ies'
    : k + 's')[0]
  + (s.apiVersion.indexOf('/') > 0 ? '.' + s.apiVersion.split('/')[0] : '')`;

const overwriteOf = (object: string): string =>
  `${object}.metadata.?annotations[?'${kubeloopAnnotations.overwrite}'].orValue('false')`;

const changesObjects = cel`
  variables.isOverride
  || p.?spec.?preemption.orValue('') == 'Always'
  || p.?spec.?conflictResolution.orValue('') == 'Overwrite'
  || p.?spec.?preserveResourcesOnDeletion.orValue(false)
  || ${overwriteOf('p')} != 'false'`;

/** For each of the old and the new policy, texts such as `list deployments.apps`. */
const rights = cel`
  [dyn(object), dyn(oldObject)].filter(p, p != null).map(p,
    ((size(p.?spec.?resourceSelectors.orValue([])) == 0
        ? ['*.*'] : p.spec.resourceSelectors.map(s, ${resourceOfSelector}))
      + (p.?spec.?propagateDeps.orValue(false)
        ? ${celList(dependencyKinds.map(({ plural }) => plural))} : []))
    .map(r, (${changesObjects} || !(r in ${celList(applicationResources)}) ? 'patch ' : 'list ') + r))`;

const slots = Array.from({ length: maxCheckedKinds }, (_, index) => index);

/**
 * `unchecked0` has every right that is needed, and each later list is without the first right of the
 * one before, so that none is asked for twice. Messages use these lists, and so they use no authorizer.
 */
const unchecked = slots.map((index) => ({
  name: `unchecked${index + 1}`,
  expression: `variables.unchecked${index}.filter(r, r != variables.unchecked${index}[0])`,
}));

const checks = slots.map((index) => ({
  expression: cel`
    variables.mayDoAll || size(variables.unchecked${index}) == 0
    || [variables.unchecked${index}[0].split(' ')].all(r,
      [r[1].split('.', 2) + ['']].all(n,
        authorizer.group(n[1]).resource(n[0]).namespace(request.namespace).check(r[0]).allowed()))`,
  messageExpression: `variables.denial + variables.unchecked${index}[0] + variables.remedy`,
  reason: 'Forbidden',
}));

const newSelectors = 'object == null ? [] : dyn(object).?spec.?resourceSelectors.orValue([])';

export const rightsGuard = guardOf('policy-rights', {
  matchConstraints: {
    resourceRules: [
      requestsOn(
        policyGroup,
        [PropagationPolicy.plural, OverridePolicy.plural],
        'CREATE',
        'UPDATE',
        'DELETE',
      ),
    ],
  },
  matchConditions: [
    {
      name: 'changes-its-effect',
      expression: cel`
        request.operation != 'UPDATE' || object.?spec != oldObject.?spec
        || object.metadata.?annotations != oldObject.metadata.?annotations`,
    },
  ],
  variables: [
    { name: 'isOverride', expression: `request.kind.kind == '${OverridePolicy.kind}'` },
    { name: 'selectors', expression: newSelectors },
    {
      // The controller that empties a namespace may delete everything, and patch nothing.
      name: 'mayDoAll',
      expression: cel`
        authorizer.group('*').resource('*').namespace(request.namespace)
          .check(request.operation == 'DELETE' ? 'delete' : 'patch').allowed()`,
    },
    { name: 'rights', expression: rights },
    {
      name: 'unchecked0',
      expression: 'variables.rights[0] + (size(variables.rights) > 1 ? variables.rights[1] : [])',
    },
    ...unchecked,
    {
      name: 'denial',
      expression: `'this policy needs a right that ' + request.userInfo.username + ' lacks: to '`,
    },
    {
      name: 'remedy',
      expression: `' in namespace ' + request.namespace + '; ask for that right, or narrow the policy'`,
    },
  ],
  validations: [
    {
      expression: `variables.selectors.all(s, s.?namespace.orValue('') in ['', request.namespace])`,
      message: 'spec.resourceSelectors: a namespaced policy selects only in its own namespace',
    },
    {
      expression: cel`
        !variables.isOverride
        || !variables.selectors.exists(s, s.apiVersion.startsWith('${rbacGroup}/'))`,
      message: `spec.resourceSelectors: ${rbacRefusal}`,
    },
    {
      expression: `variables.mayDoAll || size(variables.unchecked${maxCheckedKinds}) == 0`,
      message: `the rights to more than ${maxCheckedKinds} kinds cannot be checked; split the policy`,
    },
    ...checks,
  ],
});
