/** Kills a process that was started as `detached`, and whatever it started in its turn. */
export function killGroup(leader: number): void {
  try {
    // Windows has no groups.
    process.kill(process.platform === 'win32' ? leader : -leader, 'SIGKILL');
  } catch {
    // The group has already ended.
  }
}
