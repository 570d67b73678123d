// Asking /api/v1/ for all that one view needs.

import { historySpan, steadyStep } from "./cards/history.js";
import { consult, whyUnanswered } from "./ledger.js";
import { queryOf, sliceIn } from "./place.js";
import { medianOf } from "./series.js";
import { View, openFindings } from "./view.js";
import { isoOf, lengthOf, secondsOf } from "./words.js";

const GIVE_UP_MS = 60000;
/** A period that ended less long ago may lack what the next checkpoint brings. */
const SECONDS_TO_SETTLE = 300;

async function get(path, query = {}, signal = AbortSignal.timeout(GIVE_UP_MS)) {
  const response = await fetch(`api/v1/${path}?${queryOf(query)}`, { signal });
  if (response.ok) return response.json();
  const isOwn = response.headers.get("Content-Type")?.startsWith("text/plain");
  const cause = (isOwn && (await response.text()).trim()) || `HTTP ${response.status}`;
  throw Object.assign(new Error(cause), { status: response.status });
}

const pathOf = (name) => `monitors/${encodeURIComponent(name)}`;
const isNarrowed = ({ from, to, where }) => Boolean(from || to || where.length);

/** The timeline has the history of whole models and of slices, though no slice's count of predictions. */
function timelineQuery(live) {
  const { headline, has_labels, slice_fields } = live.monitor;
  if (live.place.where.length) return has_labels && sliceIn(live.place.where, slice_fields);
  return { metric: [...new Set(["window_pairs", "window_predictions", ...headline.map(({ name }) => name)])].join() };
}

async function getSteadyHistory(view, own) {
  const [path, query] = [`${pathOf(view.monitor.monitor)}/history`, { ...historySpan(view), ...own }];
  const { history } = await get(path, query);
  const pairsIn = ({ samples }) =>
    samples.filter(({ name }) => name.endsWith("window_pairs")).map(({ value }) => value);
  const pairsASecond = medianOf(history.map((point) => Math.max(0, ...pairsIn(point)))) / lengthOf(query.step);
  const step = steadyStep(
    view,
    query.step,
    pairsASecond,
    secondsOf(history.at(-1)?.time) - secondsOf(history[0]?.time),
  );
  return { step, ...(step === query.step ? { history } : await get(path, { ...query, step })) };
}

let keptHistory = {};

/** History is large and only its last step moves, so it is asked for once in a minute of stream time. */
async function getHistory(live) {
  const { monitor, time } = live.monitor;
  const own = timelineQuery(live);
  if (!own) return {};
  const { from, to, span } = live.place;
  const key = queryOf({ monitor, from, to, span, ...own, minute: time?.slice(0, "2026-03-01T10:00".length) });
  if (keptHistory.key !== key) {
    const refused = (error) => (error.status ? { step: "1h", historyNotes: [error.message] } : Promise.reject(error));
    const answer = await getSteadyHistory(new View(live.monitor, live.place, live.now, live), own).catch(refused);
    keptHistory = { key, answer };
  }
  return keptHistory.answer;
}

/** Each with its open findings, worst first. */
function rankMonitors(index, findings) {
  const stopped = Object.entries(index.stopped).map(([name, cause]) => ({ name, stopped: cause }));
  const open = openFindings(findings);
  const monitors = [...stopped, ...index.monitors].map((monitor) => {
    const own = open.filter((finding) => finding.monitor === monitor.name);
    const labels = Object.entries(index.alert_labels[monitor.name] ?? {}).map((pair) => pair.join("="));
    return { ...monitor, labels, findings: own, severity: monitor.stopped ? "critical" : own[0]?.severity };
  });
  const badness = ({ severity }) => ["warning", "critical"].indexOf(severity);
  return monitors.sort((a, b) => badness(b) - badness(a));
}

function getParts(live) {
  const { window, model, monitor, place } = live;
  const [path, hasModel] = [pathOf(monitor.monitor), live.allModels.includes(model)];
  // They are read from the ledger, and damage there must not cost the rest of the page.
  const unread = (error) => ({ whyNoExamples: `The ledger's mistakes cannot be read: ${error.message}` });
  return [
    get(`${path}/trends`),
    get(`${path}/details`, { window, class_curves: false }),
    hasModel && get(`${path}/slices`, { window, model }),
    hasModel && get(`${path}/features`, { window, model }),
    hasModel && monitor.has_examples && get(`${path}/examples`, { model, kind: place.kind }).catch(unread),
  ];
}

/** All that the daemon has ready. There is no `live` view if the place names no running monitor. */
export async function load(place) {
  const [index, { findings }] = await Promise.all([get("monitors"), get("findings")]);
  const monitors = rankMonitors(index, findings);
  const name = place.monitor ?? (monitors.find(({ stopped }) => !stopped) ?? monitors[0])?.name;
  if (!index.monitors.some((monitor) => monitor.name === name)) return { index, monitors, name };
  const live = new View(await get(pathOf(name)), place, index.now);
  Object.assign(live.monitor, ...(await Promise.all([getHistory(live), ...(isNarrowed(place) ? [] : getParts(live))])));
  return { index, monitors, name, live };
}

/** Where the window begins, by stream time. */
export function startOfWindow({ window, monitor }) {
  const start = secondsOf(monitor.time) - lengthOf(window);
  return monitor.time && start > 0 ? isoOf(start) : null;
}

function questionsOf(awaited) {
  const { live, place, period, now, monitor } = awaited;
  const { from, to, where, span } = place;
  const query = period ? { from, to, where } : { from: startOfWindow(live), where };
  const isFinal = period?.to < now - SECONDS_TO_SETTLE && !lengthOf(to) && !lengthOf(from ?? "");
  const ask = (name, own) => (signal) => get(`${pathOf(monitor.monitor)}/${name}`, own, signal);
  const askHistory = async (signal, { models, time }) => {
    const [asked, pairs] = [historySpan(awaited), Math.max(0, ...models.map((one) => one.pairs))];
    const pairsASecond = pairs / Math.max(secondsOf(time) - (period?.from ?? secondsOf(query.from ?? asked.from)), 1);
    const step = steadyStep(awaited, asked.step, pairsASecond, secondsOf(asked.to ?? now) - secondsOf(asked.from));
    return { step, ...(await ask("history", { ...asked, step, where })(signal)) };
  };
  const question = (name, own, keys = {}) => ({
    name,
    isFinal: isFinal && name !== "history",
    key: queryOf({ name, monitor: monitor.monitor, from, to, where, window: period ? null : live.window, ...keys }),
    ask: own,
  });
  return [
    question("period", ask("period", { ...query, baseline: true })),
    !timelineQuery(live) && question("history", askHistory, { span }),
    monitor.can_explain && question("explain", ask("explain", query)),
  ].filter(Boolean);
}

/**
 * The view of what the reader chose. For a period or a segment, it has what the ledger has answered so far, and
 * `onAnswer` is called when there is more. Until then it has no figures, since the live ones would pass for them.
 */
export function chosenView(live, onAnswer) {
  if (!live || !isNarrowed(live.place)) {
    consult([], onAnswer);
    return live;
  }
  const models = live.allModels.map((model) => ({ model, window: live.window, pairs: null, predictions: null }));
  const blank = { ...live.monitor, models, samples: [], intervals: [], comparisons: [], warnings: [], isAwaited: true };
  const awaited = new View(blank, live.place, live.now, live);
  const { period, history, explain } = consult(questionsOf(awaited), onAnswer);
  const { findings } = live.monitor;
  const figures = period.answer ? { ...live.monitor, ...period.answer, findings } : { ...blank, ledger: period };
  if (history) {
    const { answer } = history;
    Object.assign(figures, { history: answer?.history ?? [], step: answer?.step ?? historySpan(awaited).step });
    figures.historyNotes = answer?.warnings ?? [whyUnanswered(period.answer ? history : period)];
  }
  if (explain && period.answer) {
    Object.assign(figures, { segments: explain.answer, segmentNote: whyUnanswered(explain, "Looking for segments…") });
  }
  return new View(figures, live.place, live.now, live);
}
