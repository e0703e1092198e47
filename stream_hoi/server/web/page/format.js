// Numbers, times and queries as they are shown.

/** `ride:bike` is `ride bike`. */
export const label = (query) => query.replaceAll(":", " ");

export const score = (value) => value.toFixed(2);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 59.95) return `${seconds.toFixed(1)}\u00a0s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes}\u00a0min ${whole % 60}\u00a0s`;
  return `${Math.floor(minutes / 60)}\u00a0h ${minutes % 60}\u00a0min`;
}

export const lasted = (event) => (event.ended === null ? "going on" : duration(event.ended - event.started));

export function daysAgo(days) {
  const date = new Date();
  date.setDate(date.getDate() - days);
  return date;
}

/** The local date and time, as the fields of those types take them. */
export function fieldValues(date) {
  const local = new Date(date - 60_000 * date.getTimezoneOffset()).toISOString();
  return { date: local.slice(0, 10), time: local.slice(11, 19) };
}

/** Seconds since 1970 as `Yesterday 14:03:10`. */
export function moment(seconds) {
  const date = new Date(1000 * seconds);
  const near = ["Today", "Yesterday"].find((_, days) => daysAgo(days).toDateString() === date.toDateString());
  const day = near ?? date.toLocaleDateString([], { dateStyle: "medium" });
  return `${day} ${date.toLocaleTimeString([], { timeStyle: "medium" })}`;
}

export const fullMoment = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
