// Numbers, sizes and times as text.

/** A whole number, with commas. @param {number} count */
export const formatCount = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * (share || 0)).toFixed(1)}%`;

/** @param {number} value */
export function spelled(value) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  return value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)
    ? value.toExponential().replace("+", "")
    : `${value}`;
}

/** The fewest digits that give back the logged value, which is most often a float32. @param {number} value */
export function formatExact(value) {
  if (Math.fround(value) !== value || (Number.isInteger(value) && Math.abs(value) < 1e12)) return spelled(value);
  let digits = 1;
  while (Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return spelled(Number(value.toPrecision(digits)));
}

/**
 * A rounded value. It takes more digits where fewer would pass for a whole number, as 0.999997 would.
 * @param {number} value
 * @returns {string}
 */
export function formatNumber(value, digits = 5) {
  if (!Number.isFinite(value)) return spelled(value);
  if (Math.abs(value) < 1e12 && (Number.isInteger(value) || Math.abs(value) >= 1e4))
    return formatCount(Math.round(value));
  const rounded = Number(value.toPrecision(digits));
  return Number.isInteger(rounded) && Math.abs(value) < 1e4 ? formatNumber(value, digits + 1) : spelled(rounded);
}

/** @param {Hparam | undefined} value */
export const formatHparam = (value) => (typeof value === "number" ? formatExact(value) : String(value ?? ""));

/** @param {number} size @returns {[string, number]} */
export function byteUnit(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(size))) / 10));
  return [["B", "KiB", "MiB", "GiB", "TiB"][power], 1024 ** power];
}

/** @param {number} size */
export function formatBytes(size) {
  const [unit, length] = byteUnit(size);
  return `${(size / length).toFixed(length > 1 ? 1 : 0)} ${unit}`;
}

/** Such as "2h 5m". @param {number} seconds */
export function formatDuration(seconds) {
  if (!(seconds >= 60)) return `${Number(seconds.toFixed(3))}s`;
  const whole = Math.round(seconds * 1000) / 1000;
  const counts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60].map(Math.floor);
  return [...counts, Number((whole % 60).toFixed(3))]
    .flatMap((count, at) => (count ? [count + "dhms"[at]] : []))
    .join(" ");
}

/** Seconds since 1970 in the local time zone. @param {number} seconds */
export function formatClock(seconds, withDay = true, withTime = true, withSeconds = true) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return "";
  const day = date.toDateString().slice(4, 10).replace(" 0", " ");
  return [withDay && day, withTime && date.toTimeString().slice(0, withSeconds ? 8 : 5)].filter(Boolean).join(" ");
}
