// Numbers and times in words. Clock times stay in the server's zone, as in reports, the CSV and errors.

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;

export const fileName = (seen) => seen.path.split(/[\\/]/).pop();

export function offsetText(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

export function durationText(seconds) {
  if (seconds < 120) return `${Math.round(seconds)}\u00a0s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes}\u00a0min` : `${Math.floor(minutes / 60)}\u00a0h ${minutes % 60}\u00a0min`;
}

/** When an appearance or a person was seen, in parts that should not break across lines. */
export function spanParts({ first_clock: first, last_clock: last, first_time, last_time }) {
  if (!first) return first_time === undefined ? [] : [`${offsetText(first_time)} to ${offsetText(last_time)}`];
  const [[day, time], [lastDay, lastTime]] = [first, last].map((clock) => clock.slice(0, 19).split("T"));
  if (day !== lastDay) return [`${day} ${time}`, `to ${lastDay} ${lastTime}`];
  return [day, time === lastTime ? time : `${time} to ${lastTime}`];
}

/** By the start of the span. Those without a clock come last, each video's together. */
export function earliestFirst(a, b) {
  if (a.first_clock && b.first_clock) return Date.parse(a.first_clock) - Date.parse(b.first_clock);
  if (a.first_clock || b.first_clock) return a.first_clock ? -1 : 1;
  return a.path.localeCompare(b.path) || (a.first_time ?? 0) - (b.first_time ?? 0);
}
