// Numbers, times and the names of metrics, as people read them.

const TITLES = new Map([
  ["f1", "F1"],
  ["r2", "R²"],
  ["roc_auc", "ROC AUC"],
  ["ndcg", "NDCG"],
  ["mean_iou", "Mean IoU"],
  ["mean_average_precision", "mAP"],
  ["mean_reciprocal_rank", "MRR"],
  ["mean_absolute_error", "MAE"],
  ["mean_squared_error", "MSE"],
  ["root_mean_squared_error", "RMSE"],
  ["mean_absolute_percentage_error", "MAPE"],
  ["weighted_absolute_percentage_error", "WAPE"],
  ["window_predictions", "Predictions"],
  ["prediction_psi", "Drift (PSI)"],
  ["prediction_ks", "Drift (KS)"],
]);
const QUALIFIERS = {
  average: (value) => value,
  iou: (value) => `IoU ${value}`,
  quantile: (value) => `at ${value}`,
  slice_by: (value) => `by ${value}`,
  area: (value) => (value === "all" ? "" : value),
};

export const isKnown = (value) => value !== undefined && value !== null;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const titleOf = (name) => TITLES.get(name) ?? capitalised(name.replaceAll("_", " "));
export const isError = (name) => /_(error|loss|cost|difference)$/.test(name);

/** Higher is worse, whichever way the metric runs. */
export const badness = (name, value) => (isError(name) ? Math.abs(value) : -value);

export function qualifierOf(labels) {
  const words = Object.entries(labels).map(([key, value]) => QUALIFIERS[key]?.(value) ?? `${key} = ${value}`);
  return words.filter(Boolean).join(", ");
}

export const fullTitleOf = ({ name, labels }) => `${titleOf(name)} ${qualifierOf(labels)}`.trim();

/** At least three significant digits, since an error is in the unit of its label, however small. */
export function figure(value) {
  if (!isKnown(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  if (size >= 1000) return count(value);
  return size === 0 ? "0.000" : value.toPrecision(size < 1 ? 3 : 4);
}

export const signed = (value) => (value > 0 ? "+" : "") + figure(value);

/** A weighted count need not be whole. */
export function count(value) {
  if (!isKnown(value)) return "–";
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function percent(share) {
  if (!isKnown(share)) return "–";
  return `${share > 0 && share < 0.1 ? Number((100 * share).toPrecision(2)) : Math.round(100 * share)}%`;
}

export function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

const UNITS = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

/** The seconds in a duration such as 5m or 1h30m, and NaN for any other text. */
export function lengthOf(text) {
  if (!/^([\d.]+(ms|[smhdw]))+$/.test(text)) return NaN;
  return [...text.matchAll(/([\d.]+)(ms|.)/g)].reduce((sum, [, number, unit]) => sum + number * UNITS[unit], 0);
}

/** The API gives some times as ISO text, and others as seconds. */
export const secondsOf = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);
export const isoOf = (seconds) => new Date(1000 * seconds).toISOString().replace(/\.\d+/, "");

/** A link's time as the daemon reads it: ISO 8601, in UTC unless it says otherwise, an epoch or a duration ago. */
export function typedTime(text, now) {
  if (/^[\d.]+$/.test(text)) return [1, 1e3, 1e6, 1e9].map((unit) => text / unit).find((seconds) => seconds < 1e11);
  return (
    now - lengthOf(text) || secondsOf(/:\d\d(\.\d+)?$/.test(text) && !/[+-]\d\d:\d\d$/.test(text) ? `${text}Z` : text)
  );
}

const dateAt = (time) => new Date(1000 * secondsOf(time));
const [DAYS, MINUTES, SECONDS] = [
  { day: "numeric", month: "short" },
  { timeStyle: "short" },
  { timeStyle: "medium" },
].map((parts) => new Intl.DateTimeFormat("en-GB", parts));
export const dayOf = (time) => DAYS.format(dateAt(time));
export const clockOf = (time) => MINUTES.format(dateAt(time));
export const isSameDay = (a, b) => dateAt(a).toDateString() === dateAt(b).toDateString();

/** In the reader's zone. The date is left out if it is that of `now`. */
export function timeOf(time, now, withSeconds = false) {
  if (!isKnown(time)) return "–";
  const clock = (withSeconds ? SECONDS : MINUTES).format(dateAt(time));
  return isSameDay(time, now) ? clock : `${dayOf(time)} ${clock}`;
}

export const spanOf = (from, to, now) => `${timeOf(from, now)} – ${timeOf(to, from)}`;
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
