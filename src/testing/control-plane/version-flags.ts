// The flags that differ between versions of Kubernetes. `minor` is the 29 of 1.29.

/** What kube-apiserver needs beyond the flags that every version takes. */
export function apiServerFlagsFor(minor: number, etcdVersion: string): string[] {
  // Streamed lists need progress reports, which etcd 3.4 does not give. The server refuses to start
  // if the gate is named before 1.27, which added it, or turned off from 1.38, which locked it.
  const turnsOffWatchList = etcdVersion.startsWith('3.4.') && minor >= 27 && minor < 38;
  return turnsOffWatchList ? ['--feature-gates=WatchList=false'] : [];
}

/** The controllers whose name before 1.28 is not today's without `-controller`. */
const formerNames: Readonly<Record<string, string>> = {
  'bootstrap-signer': 'bootstrapsigner',
  'certificatesigningrequest-approving': 'csrapproving',
  'certificatesigningrequest-cleaner': 'csrcleaner',
  'certificatesigningrequest-signing': 'csrsigning',
  endpoints: 'endpoint',
  'endpointslice-mirroring': 'endpointslicemirroring',
  'garbage-collector': 'garbagecollector',
  'horizontal-pod-autoscaler': 'horizontalpodautoscaling',
  'node-ipam': 'nodeipam',
  'node-lifecycle': 'nodelifecycle',
  'persistentvolume-attach-detach': 'attachdetach',
  'persistentvolume-protection': 'pv-protection',
  'persistentvolumeclaim-protection': 'pvc-protection',
  'pod-garbage-collector': 'podgc',
  'root-ca-certificate-publisher': 'root-ca-cert-publisher',
  'token-cleaner': 'tokencleaner',
};

/** Entries of `--controllers`, which may start with `-`, as that version names them. */
export function controllerNamesFor(minor: number, entries: readonly string[]): string[] {
  if (minor >= 28) return [...entries];
  return entries.map((entry) =>
    entry.replace(
      /^(-?)(.+)-controller$/,
      (_, sign: string, name: string) => sign + (formerNames[name] ?? name),
    ),
  );
}
