import type { Tick } from '../reports.js';
import { svg } from './dom.js';

const seconds = 120;
const height = 24;

/** One bar for each second in which runs ended, with the failed ones on top. */
export function timeline(ticks: readonly Tick[], now: number): SVGElement {
  const recent = ticks.filter(({ second }) => second > now - seconds);
  const max = Math.max(4, ...recent.map(({ succeeded, failed }) => succeeded + failed));
  const bars = recent.map(({ second, succeeded, failed }) => {
    const runs = succeeded + failed;
    // By the logarithm, so that one run still shows beside a thousand.
    const whole = 3 + ((height - 3) * Math.log1p(runs)) / Math.log1p(max);
    const bad = failed > 0 ? Math.max(3, (whole * failed) / runs) : 0;
    const bar = { x: seconds - 1 - (now - second), width: 0.8, y: height - whole };
    const time = new Date(second * 1000).toLocaleTimeString('en-GB');
    return svg(
      'g',
      {},
      svg('title', {}, `${time}: ${succeeded} succeeded, ${failed} failed`),
      svg('rect', { ...bar, height: whole, class: 'good' }),
      bad > 0 && svg('rect', { ...bar, height: bad, class: 'bad' }),
    );
  });
  const frame = { viewBox: `0 0 ${seconds} ${height}`, preserveAspectRatio: 'none' };
  return svg(
    'svg',
    { ...frame, class: 'timeline', role: 'img', 'aria-label': 'Runs by second' },
    bars,
  );
}
