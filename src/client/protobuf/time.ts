import { Undecodable } from './wire.js';

const [firstSecond, lastSecond] = [-62_167_219_200, 253_402_300_799];
const secondsInDay = 86_400;
const twoDigits = Array.from({ length: 60 }, (_, at) => String(at).padStart(2, '0'));

// `toISOString` is slow, and an object's times mostly fall on one day.
let lastDay = { number: 0, text: '1970-01-01T' };

/** In RFC 3339, with `ending` after the seconds. */
export function timeOf(seconds: unknown, ending: string): string {
  if (typeof seconds !== 'number' || seconds < firstSecond || seconds > lastSecond)
    throw new Undecodable('a time is not in the years 0 to 9999', true);
  const day = Math.floor(seconds / secondsInDay);
  if (day !== lastDay.number)
    lastDay = { number: day, text: new Date(seconds * 1000).toISOString().slice(0, 11) };
  const time = seconds - day * secondsInDay;
  const hour = twoDigits[Math.floor(time / 3600)];
  const minute = twoDigits[Math.floor(time / 60) % 60];
  // `join` makes one flat string, where `+` would keep its parts alive beside it.
  return [lastDay.text, hour, ':', minute, ':', twoDigits[time % 60], ending].join('');
}
