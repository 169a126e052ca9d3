import type { ClusterToleration } from '../api/policy.js';

/** On a KubeFedCluster, whose CRD would prune a field: `key=value:Effect`, with commas between. */
export const taintsAnnotation = 'kubeloop.dev/taints';

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: 'NoSchedule' | 'NoExecute';
}

export const cordonTaint = 'kubeloop.dev/cordon:NoSchedule';
export const drainTaint = 'kubeloop.dev/drain:NoExecute';

export function splitTaints(annotation = ''): string[] {
  return annotation.split(/[\s,]+/).filter(Boolean);
}

/** What cannot be read is taken as a NoSchedule taint, so a typing error never evicts or admits. */
export function parseTaint(text: string): Taint & { readonly isMalformed?: true } {
  const [, key, value, effect] =
    /^([\w./-]+)(?:=([\w.-]*))?:(NoSchedule|NoExecute)$/.exec(text) ?? [];
  if (key === undefined) return { key: text, effect: 'NoSchedule', isMalformed: true };
  return { key, value, effect: effect as Taint['effect'] };
}

/** For how many milliseconds a taint is tolerated, or `undefined` if it is not. */
export function toleratedFor(
  taint: Taint,
  tolerations: readonly ClusterToleration[] = [],
): number | undefined {
  const matching = tolerations.filter(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || (Boolean(key) && value === (taint.value ?? ''))),
  );
  if (matching.length === 0) return undefined;
  if (taint.effect === 'NoSchedule') return Infinity;
  const seconds = matching.map((it) => Number(it.tolerationSeconds ?? Infinity));
  return Math.max(0, Math.min(...seconds) * 1000);
}
