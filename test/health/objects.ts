/**
 * Conditions from a short text, such as `Ready Synced=False(Denied)@2`: True unless a status is
 * given, with a reason in brackets and a generation after `@`.
 */
export const conditions = (text: string) =>
  text.split(' ').map((word) => {
    const [, type, status = 'True', reason, seen] =
      /^([^=(@]+)(?:=(\w+))?(?:\((\w+)\))?(?:@(\d+))?$/.exec(word)!;
    return { type, status, reason, observedGeneration: seen && Number(seen) };
  });

/** An old object of generation 2. `type` is such as `example.com/v1/Widget`, and a text `status` gives conditions. */
export function objectOf(type: string, status?, spec?, metadata = {}) {
  const at = type.lastIndexOf('/');
  return {
    apiVersion: type.slice(0, at),
    kind: type.slice(at + 1),
    metadata: { name: 'a', generation: 2, creationTimestamp: '2020-01-01T00:00:00Z', ...metadata },
    spec,
    status: typeof status === 'string' ? { conditions: conditions(status) } : status,
  };
}
