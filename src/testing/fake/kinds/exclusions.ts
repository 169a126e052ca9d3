// The refusals of built-in fields that exclude each other. `ctx.apply` acts on their wording.
import { field } from '../../../objects/json.js';
import { listOf, recordOf, type Doc } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';

const handlers = ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'];

function setFields(map: unknown): string[] {
  return Object.keys(recordOf(map)).filter((name) => (field(map, name) ?? '') !== '');
}

export function* podExclusions(spec: unknown, path: string): Generator<FieldError> {
  for (const [i, volume] of listOf(field(spec, 'volumes')).entries()) {
    const [, ...extra] = setFields(volume).filter((name) => name !== 'name');
    for (const name of extra) {
      const detail = 'may not specify more than 1 volume type';
      yield fieldError('Forbidden', `${path}.volumes[${i}].${name}`, detail);
    }
  }
  for (const list of ['containers', 'initContainers']) {
    for (const [i, container] of listOf(field(spec, list)).entries())
      yield* containerExclusions(container, `${path}.${list}[${i}]`);
  }
}

function* containerExclusions(
  container: Record<string, unknown>,
  path: string,
): Generator<FieldError> {
  for (const [i, { value, valueFrom }] of listOf(container.env).entries()) {
    const [at, sources] = [`${path}.env[${i}].valueFrom`, setFields(valueFrom).length];
    if (value && sources > 0)
      yield invalidValue(at, '', 'may not be specified when `value` is not empty');
    else if (sources > 1)
      yield invalidValue(at, '', 'may not have more than one field specified at a time');
  }
  for (const [i, { subPath, subPathExpr }] of listOf(container.volumeMounts).entries()) {
    if (!subPath || !subPathExpr) continue;
    const detail = 'subPathExpr and subPath are mutually exclusive';
    yield invalidValue(`${path}.volumeMounts[${i}].subPathExpr`, subPathExpr, detail);
  }
  const actions = {
    livenessProbe: container.livenessProbe,
    readinessProbe: container.readinessProbe,
    startupProbe: container.startupProbe,
    'lifecycle.postStart': field(container.lifecycle, 'postStart'),
    'lifecycle.preStop': field(container.lifecycle, 'preStop'),
  };
  for (const [at, action] of Object.entries(actions)) {
    for (const name of handlers.filter((it) => field(action, it)).slice(1)) {
      const detail = 'may not specify more than 1 handler type';
      yield fieldError('Forbidden', `${path}.${at}.${name}`, detail);
    }
  }
}

export function* strategyExclusions({ kind, spec }: Doc): Generator<FieldError> {
  const strategy = recordOf(field(spec, 'strategy') ?? field(spec, 'updateStrategy'));
  if (!strategy.rollingUpdate) return;
  if (strategy.type === 'Recreate') {
    const detail = "may not be specified when strategy `type` is 'Recreate'";
    yield fieldError('Forbidden', 'spec.strategy.rollingUpdate', detail);
  }
  if (strategy.type === 'OnDelete' && kind === 'StatefulSet') {
    const detail = "only allowed for updateStrategy 'RollingUpdate'";
    yield invalidValue('spec.updateStrategy.rollingUpdate', strategy.rollingUpdate, detail);
  }
}

export function budgetExclusions({ spec }: Doc): FieldError[] {
  const names = setFields(spec);
  if (!names.includes('minAvailable') || !names.includes('maxUnavailable')) return [];
  return [invalidValue('spec', spec, 'minAvailable and maxUnavailable cannot be both set')];
}

export function ingressExclusions({ spec }: Doc): FieldError[] {
  const backends = listOf(field(spec, 'rules')).flatMap(({ http }, i) =>
    listOf(field(http, 'paths')).map(({ backend }, j) => ({
      at: `spec.rules[${i}].http.paths[${j}].backend`,
      backend,
    })),
  );
  backends.unshift({ at: 'spec.defaultBackend', backend: field(spec, 'defaultBackend') });
  return backends.flatMap(({ at, backend }) => {
    const { service, resource } = recordOf(backend);
    const { name, number } = recordOf(field(service, 'port'));
    if (service && resource)
      return invalidValue(at, '', 'cannot set both resource and service backends');
    return name && number ? invalidValue(at, '', 'cannot set both port name & port number') : [];
  });
}

export function serviceExclusions({ spec }: Doc): FieldError[] {
  const { type, loadBalancerSourceRanges } = recordOf(spec);
  if (type === 'LoadBalancer' || listOf(loadBalancerSourceRanges).length === 0) return [];
  const detail = "may only be used when `type` is 'LoadBalancer'";
  return [fieldError('Forbidden', 'spec.LoadBalancerSourceRanges', detail)];
}
