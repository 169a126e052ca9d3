/** The roles that manifests bind to the operator. The others are for its users. */
export function boundRoles(manifests) {
  return manifests.filter(({ kind, metadata }) =>
    manifests.some(({ roleRef }) => roleRef?.kind === kind && roleRef.name === metadata.name),
  );
}
