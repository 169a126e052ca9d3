// One description that fits a server of any of several releases.

/** Takes what `readRelease` gives, oldest first. Nothing that any of them has is left out. */
export function mergeReleases(releases) {
  const kinds = new Map();
  for (const kind of releases.flatMap((it) => it.kinds)) {
    const subresources = union([kinds.get(kind.id)?.subresources ?? [], kind.subresources]);
    kinds.set(kind.id, { ...kind, subresources });
  }
  const structs = new Map(
    union(releases.map((it) => [...it.structs.keys()])).map((id) => {
      const versions = releases.map((it) => it.structs.get(id)).filter(Boolean);
      return [id, mergeStruct(id, versions)];
    }),
  );
  return { kinds, structs, named: union(releases.map((it) => [...it.named])) };
}

const union = (lists) => [...new Set(lists.flat())].sort((a, b) => (a < b ? -1 : 1));
const keyOf = ({ name, type }) => name || type.item;

function mergeStruct(id, versions) {
  // The newest order, with each dropped field after the one that it used to follow.
  const keys = [];
  for (const fields of versions.toReversed()) {
    let at = -1;
    for (const key of fields.map(keyOf)) {
      if (!keys.includes(key)) keys.splice(at + 1, 0, key);
      at = keys.indexOf(key);
    }
  }
  const merged = keys.map((key) =>
    mergeField(
      `${id}.${key}`,
      versions.map((fields) => fields.find((it) => keyOf(it) === key)),
    ),
  );
  const reused = merged.find((a) => merged.some((b) => a !== b && a.number === b.number));
  if (reused) throw new Error(`${id} has used the number ${reused.number} for two fields`);
  return merged;
}

/** `versions` has `undefined` for each release whose struct lacks the field. */
function mergeField(label, versions) {
  const present = versions.filter(Boolean);
  const newest = present.at(-1);
  const wireOf = ({ number, type }) =>
    `${number} ${type.containers} ${type.item.includes('.') || type.item}`;
  if (present.some((it) => wireOf(it) !== wireOf(newest)))
    throw new Error(`${label} differs on the wire between releases`);
  // An enumeration that was once any string stays so, as programs may assign one.
  const isEnum = present.every((it) => it.type.values);
  const isSometimesNull =
    versions.some((it) => it?.mark === '!') && versions.some((it) => it?.mark !== '!');
  return {
    ...newest,
    type: {
      ...newest.type,
      values: isEnum ? union(present.map((it) => it.type.values)) : undefined,
    },
    // A type says what servers send, so a field that only stops being demanded of writers stays.
    isRequired:
      Boolean(versions[0]?.isRequired) &&
      versions.every((it) => it?.isRequired || it?.isNeverOmitted),
    isDemanded: versions.every((it) => it?.isRequired),
    // Where one release sends `null` and another nothing, the bytes do not tell which this is.
    mark: isSometimesNull && newest.mark === '!' ? '' : newest.mark,
  };
}
