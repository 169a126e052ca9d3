/** Flags that make a server serve every built-in group, version and kind. */
export const everyApi = [
  '--runtime-config=api/all=true',
  '--feature-gates=AllAlpha=true,AllBeta=true',
];

/** The server's schemas by name, and its kinds as discovery lists them. */
export async function describeServer({ client }) {
  const get = (path) => client.request(path);
  const { groups } = await get('/apis');
  const served = [
    { group: '', version: 'v1', path: '/api/v1' },
    ...groups.flatMap(({ name, versions }) =>
      versions.map(({ version }) => ({ group: name, version, path: `/apis/${name}/${version}` })),
    ),
  ];
  const schemas = {};
  const kinds = [];
  for (const { group, version, path } of served) {
    Object.assign(schemas, (await get(`/openapi/v3${path}`)).components.schemas);
    const { resources } = await get(path);
    for (const { name, kind, namespaced } of resources.filter(({ name }) => !name.includes('/'))) {
      const subresources = resources
        .filter((other) => other.name.startsWith(`${name}/`))
        .map((other) => other.name.slice(name.length + 1))
        .sort();
      const scope = namespaced ? 'Namespaced' : 'Cluster';
      kinds.push({ group, version, kind, plural: name, scope, subresources });
    }
  }
  return { schemas, kinds };
}
