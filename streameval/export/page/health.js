// Whether the figures can be trusted: the state of the daemon, and of a monitor's streams.

import { capitalised, count, counted, duration, secondsOf, timeOf } from "./words.js";

const MOST_SECONDS_BEHIND = 30;

/** A kind (good, busy or bad) and a sentence. */
export function daemonState({ index, live: view }) {
  const behind = view?.monitor.time ? index.now - secondsOf(view.monitor.time) : null;
  const stale = (why) => [
    "bad",
    behind === null ? why : `${why}; these figures are ${duration(Math.max(behind, 0))} old`,
  ];
  if (index.why_unhealthy) return stale(capitalised(index.why_unhealthy));
  if (index.samples.some(({ name, value }) => name === "kafka_up" && !value)) return stale("Kafka is not answering");
  if (!index.ready) return ["busy", `Starting: ${index.why_not_ready}`];
  if (!view) return ["good", "Running"];
  if (!view.monitor.time) return ["busy", "Nothing read yet"];
  const unread = index.samples.reduce((sum, { name, value }) => sum + (name === "kafka_lag_records" ? value : 0), 0);
  const isBehind = behind > MOST_SECONDS_BEHIND;
  const words = [
    `Read up to ${timeOf(view.monitor.time, index.now, true)}`,
    isBehind && `${duration(behind)} behind the clock`,
    unread && `${counted(unread, "record")} unread`,
  ];
  return [isBehind ? "busy" : "good", words.filter(Boolean).join(", ")];
}

/** The judge waits until it is sure before it opens a finding. Someone who is looking should be told at once. */
export function streamWarnings({ index, live: view }) {
  const signs = view.streams.flatMap((stream) => [rejected(view, stream), index.ready && silent(view, stream)]);
  const notices = view.monitor.warnings.map((text) => ({ text: capitalised(text) }));
  const isFinding = ({ metric, text }) => view.findings.some((one) => one.metric === metric || one.summary === text);
  const warnings = [...signs, ...notices].filter(Boolean);
  const isExplained = warnings.length > 0 || view.findings.some(({ kind }) => kind === "stream");
  return [...warnings, !isExplained && unmatched(view)].filter((one) => one && !isFinding(one)).map(({ text }) => text);
}

const records = (view, stream, outcome) => view.value("records_total", { stream, outcome }) ?? 0;

function rejected(view, stream) {
  if (records(view, stream, "accepted") || !records(view, stream, "rejected")) return null;
  const latest = view.monitor.rejections.findLast((rejection) => rejection.stream === stream);
  const why = latest ? `: ${latest.field || "the record"} ${latest.cause}` : "";
  const text = `All ${count(records(view, stream, "rejected"))} ${stream} have been rejected${why}`;
  return { metric: `${stream}_rejected`, text };
}

function silent(view, stream) {
  const [age, metric] = [view.ageOf(stream), `${stream}_silence`];
  const isAlone = view.streams.some((other) => records(view, other, "accepted"));
  if (age === undefined || !records(view, stream, "accepted")) {
    return isAlone && !records(view, stream, "rejected") && { metric, text: `No ${stream} have come yet` };
  }
  const isPastLimit = age > view.value("silence_limit_seconds", { stream });
  return isPastLimit && { metric, text: `No ${stream} have come for ${duration(age)}` };
}

function unmatched(view) {
  const hasBoth = view.monitor.has_labels && view.streams.every((stream) => records(view, stream, "accepted"));
  const hasMatch = view.value("label_delay_seconds_count") || view.monitor.models.some(({ pairs }) => pairs);
  return hasBoth && !hasMatch && { text: "No label has met a prediction yet" };
}

/** Why the chosen model has no figures, if it has none. */
export function whyNoFigures(view) {
  const { pairs, predictions } = view.volumeOf(view.model);
  if (view.live || view.isReport) {
    const isEmpty = view.allModels.length > 0 && (view.monitor.has_labels ? pairs : predictions) === 0;
    return isEmpty ? `${view.model} has no ${view.monitor.has_labels ? "pair" : "prediction"} in this choice.` : null;
  }
  if (!view.allModels.length) return "No predictions in any window.";
  if (!view.allModels.includes(view.model)) return `There is no model “${view.model}” in any window.`;
  if (pairs || (predictions && !view.monitor.has_labels)) return null;
  if (!predictions) return `${view.model} has no predictions in the last ${view.window}.`;
  const age = view.ageOf("labels");
  const latest = age === undefined ? "" : ` The latest label came ${duration(age)} ago.`;
  return `Quality is unknown: ${view.model} has no labelled prediction in the last ${view.window}.${latest}`;
}
