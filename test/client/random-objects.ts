// Fills objects from a server's own OpenAPI schemas, so that the decoder's tables play no part.
import fc from 'fast-check';

export function randomObjects(schemas, seed: number) {
  const numbers = fc.sample(fc.noBias(fc.nat()), { numRuns: 10_007, seed });
  let drawn = 0;
  const below = (limit: number) => numbers[drawn++ % numbers.length]! % limit;
  const oneOf = (...choices) => choices[below(choices.length)];
  const text = () =>
    oneOf('', 'a', 'web', 'é𝄞\u2028<&>"\\\0', '\uFEFFx', `s${below(1e6)}`.repeat(30));
  const key = () => oneOf('a', 'app.example.com/name', '__proto__', '7', `k${below(100)}`);
  const time = () => new Date(oneOf(0, -1e12, below(2 ** 31) * 1000)).toISOString().slice(0, 19);
  const anyJson = () => oneOf({ a: [1, null, 'x'], big: 2n ** 62n + 1n }, { b: {} });
  const props = 'io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps';
  const ownForms = {
    Quantity: () => oneOf('0', '100m', '0.5', '3Gi', '1e3'),
    IntOrString: () => oneOf(0, 80, -1, '', 'http', '25%'),
    Time: () => `${time()}Z`,
    MicroTime: () => `${time()}.${oneOf('000000', '000042', '999999')}Z`,
    FieldsV1: () => ({ 'f:spec': { '.': {} } }),
    RawExtension: anyJson,
    JSON: () => oneOf(anyJson(), 'text', 1.5, false),
    JSONSchemaPropsOrArray: (at) => oneOf(named(props, at), [named(props, at)]),
    JSONSchemaPropsOrBool: (at) => oneOf(true, false, named(props, at)),
    JSONSchemaPropsOrStringArray: (at) => oneOf(['a', 'b'], named(props, at)),
  };

  function named(id: string, at: { density: number; within: string[] }) {
    const ownForm = ownForms[id.split('.').at(-1)!];
    if (ownForm) return ownForm(at);
    // A schema holds schemas.
    if (at.within.filter((it) => it === id).length > 1) return {};
    return fill(schemas[id], { ...at, within: [...at.within, id] });
  }

  function fill(schema, at) {
    const reference = schema.$ref ?? schema.allOf?.[0].$ref;
    if (reference) return named(reference.split('/').at(-1), at);
    const several = (make) => Array.from({ length: 1 + Number(below(4) === 0) }, make);
    if (schema.enum) return oneOf(...schema.enum);
    if (schema.format === 'byte') return Buffer.from(text()).toString('base64');
    if (schema.format === 'int32') return oneOf(0, 1, -1, 300, 2 ** 31 - 1, -(2 ** 31));
    if (schema.format === 'int64') return oneOf(0, 1, -1, 2 ** 52, 2n ** 63n - 1n, -(2n ** 63n));
    if (schema.type === 'number') return oneOf(0, 0.1, -2, 1e18, 2 ** 63, 1e-9);
    if (schema.type === 'string') return text();
    if (schema.type === 'boolean') return oneOf(true, false);
    if (schema.type === 'array') return several(() => fill(schema.items, at));
    if (schema.additionalProperties)
      return Object.fromEntries(several(() => [key(), fill(schema.additionalProperties, at)]));
    // The server gives a taint with no time the present one, at each read.
    const always = [...(schema.required ?? []), 'timeAdded'];
    const present = Object.entries(schema.properties ?? {}).filter(
      ([name]) => always.includes(name) || below(100) < at.density,
    );
    return Object.fromEntries(present.map(([name, part]) => [name, fill(part, at)]));
  }

  /** `density` is the percentage of optional fields that are set. */
  return ({ group, version, kind }, density: number) => {
    const id = Object.keys(schemas).find((id) =>
      schemas[id]['x-kubernetes-group-version-kind']?.some(
        (it) => it.group === group && it.version === version && it.kind === kind,
      ),
    );
    return named(id!, { density, within: [] });
  };
}
