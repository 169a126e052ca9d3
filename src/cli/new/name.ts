// Kubernetes' own ClusterRoles, the namespace `kube-system`, and the project's own dependency.
const taken = /^(admin|cluster-admin|edit|view|kube|kubeloop)$/;

/** A name that suits an npm package, an operator, its Service and its namespace. */
export function projectName(folderName: string): string {
  const words = folderName
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .replace(/([a-z])([A-Z])/g, '$1-$2')
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  if (!words) return 'operator';
  const name = words.join('-').slice(0, 40).replace(/-$/, '');
  if (/^\d/.test(name)) return `operator-${name}`;
  return taken.test(name) ? `${name}-operator` : name;
}
