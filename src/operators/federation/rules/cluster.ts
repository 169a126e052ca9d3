import type { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type Connection } from '../../../index.js';
import { messageOf } from '../../shared.js';
import type { KubeFedCluster } from '../api/core.js';
import { pulledEndpoint } from '../api/work.js';
import { FieldErrors, isSubdomain } from './field-errors.js';

const skippedChecks = { '*': 'all', SubjectName: 'name', ValidityPeriod: 'validity' } as const;

export function isReady({ status }: KubeFedCluster): boolean {
  return status?.conditions?.some((it) => it.type === 'Ready' && it.status === 'True') ?? false;
}

/** A KubeFedCluster or its Secret cannot be used. */
export class MalformedError extends KubeloopError {}

/**
 * How to reach a member. Throws a {@link MalformedError} if the KubeFedCluster or its Secret is
 * invalid.
 */
export function connectionOf(cluster: KubeFedCluster, secret: Secret | undefined): Connection {
  if (cluster.spec.apiEndpoint === pulledEndpoint)
    throw new MalformedError(
      `cluster "${cluster.metadata.name}" is pulled, so the hub cannot read it`,
    );
  try {
    checkCluster(cluster);
  } catch (error) {
    throw new MalformedError(messageOf(error));
  }
  const { apiEndpoint, secretRef, caBundle, disabledTLSValidations = [], proxyURL } = cluster.spec;
  const refuse = (cause: string): never => {
    const { name, namespace } = cluster.metadata;
    throw new MalformedError(
      `KubeFedCluster ${name}: Secret ${namespace}/${secretRef.name} ${cause}`,
    );
  };
  const token = decoded((secret ?? refuse('does not exist; create it')).data?.token).trim();
  if (!/^[!-~]+$/.test(token)) refuse('needs the key "token", holding a bearer token');
  if (caBundle && !decoded(caBundle).includes('-----BEGIN CERTIFICATE-----'))
    throw new MalformedError(
      `KubeFedCluster ${cluster.metadata.name}: caBundle is not base64 of PEM`,
    );
  return {
    server: withScheme(apiEndpoint),
    tls: {
      ca: decoded(caBundle) || undefined,
      skip: disabledTLSValidations.map((name) => skippedChecks[name as keyof typeof skippedChecks]),
    },
    proxyUrl: proxyURL || undefined,
    credentials: { token },
  };
}

export function checkCluster({ metadata, spec }: KubeFedCluster): void {
  if (spec.apiEndpoint === pulledEndpoint) return;
  const errors = new FieldErrors();
  const { apiEndpoint, secretRef, disabledTLSValidations: skipped = [], proxyURL } = spec;
  if (errors.required('spec.apiEndpoint', apiEndpoint))
    checkUrl(errors, 'spec.apiEndpoint', withScheme(apiEndpoint), ['http', 'https']);
  if (proxyURL) checkUrl(errors, 'spec.proxyURL', proxyURL, ['http', 'https', 'socks5']);
  if (errors.required('spec.secretRef.name', secretRef.name)) {
    const { name } = secretRef;
    errors.check(isSubdomain(name), 'spec.secretRef.name', name, 'must be a DNS subdomain');
  }
  const listPath = 'spec.disabledTLSValidations';
  for (const name of skipped) errors.oneOf(listPath, name, Object.keys(skippedChecks));
  errors.check(skipped.length < 2 || !skipped.includes('*'), listPath, skipped, '* must be alone');
  errors.throwIfAny(`KubeFedCluster ${metadata.name}`);
}

export function checkClusterStatus({ metadata, status }: KubeFedCluster): void {
  const errors = new FieldErrors();
  for (const [index, condition] of (status?.conditions ?? []).entries()) {
    const path = `status.conditions[${index}]`;
    errors.oneOf(`${path}.type`, condition.type, ['Ready', 'Offline', 'ConfigMalformed']);
    errors.oneOf(`${path}.status`, condition.status, ['True', 'False', 'Unknown']);
    errors.required(`${path}.lastProbeTime`, condition.lastProbeTime);
  }
  errors.throwIfAny(`KubeFedCluster ${metadata.name}`);
}

/** The URL is not quoted, as it may hold a password. */
function checkUrl(
  errors: FieldErrors,
  path: string,
  text: string,
  schemes: readonly string[],
): void {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && url.port !== '0' && schemes.includes(url.protocol.slice(0, -1))) return;
  const rule = `must be a URL with the scheme ${schemes.join(' or ')}, a host, and any port from 1 to 65535`;
  errors.add(path, `Invalid value: ${rule}`);
}

function withScheme(endpoint: string): string {
  return endpoint.includes('://') ? endpoint : `https://${endpoint}`;
}

function decoded(base64: string | undefined): string {
  return Buffer.from(base64 ?? '', 'base64').toString();
}

export const notReadyReason = 'its KubeFedCluster is not Ready';
