const stamps = ['creationTimestamp', 'deletionTimestamp'];

/**
 * One server's half of a comparison. UIDs, versions and generated names differ between servers, so
 * each is replaced by a token that says when it was first seen: equal values stay equal.
 */
export function sideOf(api) {
  const tokens = new Map();
  const values = new Map();
  const tokenOf = (label, value) => {
    const key = `${label}:${value}`;
    if (!tokens.has(key)) tokens.set(key, `<${label} ${tokens.size}>`);
    values.set(tokens.get(key), value);
    return tokens.get(key);
  };

  function normalize(value, key = '') {
    if (Array.isArray(value)) {
      const items = value.map((item) => normalize(item));
      // Entries are ordered by their times.
      return key === 'managedFields' ? sorted(items) : items;
    }
    if (typeof value === 'string') {
      if (key.endsWith('uid') && value.length === 36) return tokenOf('uid', value);
      if (key === 'resourceVersion' && value !== '1') return tokenOf('version', value);
      if (key === 'name' && /^gen-\w{5}$/.test(value)) return '<generated>';
      return key === 'time' || stamps.includes(key) ? '2000-01-01T00:00:00Z' : value;
    }
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.keys(value)
        .sort()
        .map((name) => [name, normalize(value[name], name)]),
    );
  }

  function restore(value) {
    if (Array.isArray(value)) return value.map(restore);
    if (typeof value !== 'object' || value === null) return values.get(value) ?? value;
    return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, restore(part)]));
  }

  function summarize(body) {
    if (body.status === 'Failure') return summarizeFailure(body);
    if (!body.items) return normalize(body);
    const { resourceVersion: _, continue: next, ...metadata } = body.metadata;
    return normalize({ ...body, metadata: { ...metadata, more: Boolean(next) } });
  }

  // The wording of messages, and the order and repetition of causes, are not compared.
  function summarizeFailure({ code, reason, details = {} }) {
    const causes = details.causes?.map((cause) => {
      const text = `${cause.reason} ${cause.field}`;
      return cause.reason === 'FieldManagerConflict' ? `${text} ${cause.message}` : text;
    });
    return normalize({
      code,
      reason,
      ...details,
      causes: causes && [...new Set<string>(causes)].sort(),
    });
  }

  return {
    api,
    normalize,
    async send({ method, path, query = {}, type = 'application/json', body }) {
      const search = new URLSearchParams(
        Object.entries(query).filter(([, value]) => value !== undefined),
      );
      const reply = await api.send(method, `${path}?${search.toString()}`, restore(body), {
        'content-type': type,
      });
      const warned = [...(reply.headers.warning ?? '').matchAll(/unknown field \\"(.*?)\\"/g)];
      const unknown = reply.code < 300 ? warned.map(([, field]) => `${field}`).sort() : [];
      return {
        code: reply.code,
        body: summarize(reply.body),
        unknown,
        message: reply.body.message,
      };
    },
  };
}

function sorted(items) {
  const text = ({ manager, operation, subresource }) => `${manager} ${operation} ${subresource}`;
  return items.sort((a, b) => text(a).localeCompare(text(b)));
}
