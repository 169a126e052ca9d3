let depth = 0;

/**
 * Marks a socket to an API server, or a credential plugin, as the client's own. `kubeloop plan` stops
 * all others. `open` must open it before it returns.
 */
export function asOwnIo<T>(open: () => T): T {
  depth++;
  try {
    return open();
  } finally {
    depth--;
  }
}

export function isOwnIo(): boolean {
  return depth > 0;
}
