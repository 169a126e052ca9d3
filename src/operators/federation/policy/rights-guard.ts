// Keeps a namespaced policy from giving its author a right that the author lacks in the hub.
//
// The operator reads every object and writes to every member, and cannot learn who wrote a policy.
// So the API server asks its authorizer for these rights:
//
//   patch   on each kind that the policy selects. To place an object is to decide where it runs, and a
//           namespaced policy goes before an administrator's. A patch is answered with the object, so
//           this right includes reading it;
//   list    on the kinds of dependencies, which only gain copies, unless the policy overwrites or
//           preserves them; and on Secrets, whose names the bindings show.
//
// An edit or a deletion needs the rights for the policy as it was, too.

import { OverridePolicy, policyGroup, PropagationPolicy } from '../api/policy.js';
import { dependencyKinds } from './dependencies.js';
import { cel, celList, guardOf, requestsOn } from './guard.js';
import { rbacGroup, rbacRefusal } from './refusals.js';

/**
 * A question to the authorizer costs 350,000, an expression may cost a million, and a policy ten. So
 * each question is a validation of its own, and their number is limited.
 */
export const maxCheckedKinds = 24;

// Admission has no discovery, so the plural is the regular one. For a kind with another, it names a
// resource that nobody has been granted, and the policy is refused.
const resourceOfSelector = cel`
  [s.kind.lowerAscii()].map(k,
    k == 'endpoints' ? k
    : k.matches('(s|x|z|ch|sh)$') ? k + 'es'
    : k.matches('[^aeiou]y$') ? k.substring(0, size(k) - 1) + 'ies'
    : k + 's')[0]
  + (s.apiVersion.indexOf('/') > 0 ? '.' + s.apiVersion.split('/')[0] : '')`;

const verbOnDependencies = cel`
  (p.spec.?conflictResolution.orValue('') == 'Overwrite'
    || p.spec.?preserveResourcesOnDeletion.orValue(false) ? 'patch ' : 'list ')`;

/** For each of the old and the new policy, texts such as `patch deployments.apps`. */
const rights = cel`
  [dyn(object), dyn(oldObject)].filter(p, p != null).map(p,
    [size(p.?spec.?resourceSelectors.orValue([])) == 0
      ? ['*.*'] : p.spec.resourceSelectors.map(s, ${resourceOfSelector})].map(selected,
        (!variables.isOverride && 'secrets' in selected ? ['list secrets'] : [])
        + selected.map(r, 'patch ' + r))[0]
    + (p.?spec.?propagateDeps.orValue(false)
      ? ${celList(dependencyKinds.map(({ plural }) => plural))}.map(r, ${verbOnDependencies} + r)
      : []))`;

/** A new owner can have a policy collected as garbage, and a new finalizer keeps it in force. */
const gains = (list: string): string =>
  `dyn(object).metadata.?${list}.orValue([]).exists(it, !(it in dyn(oldObject).metadata.?${list}.orValue([])))`;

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
        || object.metadata.?annotations != oldObject.metadata.?annotations
        || ${gains('ownerReferences')} || ${gains('finalizers')}`,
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
