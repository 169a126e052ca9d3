/** Such as `64 MiB`, to two decimals at most. */
export function formatSize(bytes: number): string {
  const [step, unit] = bytes < 2 ** 20 ? [2 ** 10, 'KiB'] : [2 ** 20, 'MiB'];
  return `${Number((bytes / step).toFixed(2))} ${unit}`;
}
