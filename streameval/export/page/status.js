// A view of /api/v1/. The monitor, window and model on show are kept in the URL's fragment.

import { bar, count, curveChart, duration, figure, html, matrixChart, trendChart } from "./charts.js";

const LEAST_PAUSE_MS = 2000;
const MOST_MODELS = 6;
const MOST_ROWS = 8;
const MOST_REJECTIONS = 5;
const MOST_CLASSES_IN_MATRIX = 12;
const STREAMS = ["predictions", "labels"];
const TITLES = {
  f1: "F1",
  r2: "R²",
  roc_auc: "ROC AUC",
  mean_iou: "Mean IoU",
  mean_average_precision: "mAP",
  mean_absolute_error: "MAE",
  root_mean_squared_error: "RMSE",
  prediction_psi: "Drift (PSI)",
  prediction_ks: "Drift (KS)",
  estimated_roc_auc: "Estimated ROC AUC",
};

const titleOf = (name) => TITLES[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const qualifierOf = (labels) => labels.average ?? (labels.iou ? `IoU ${labels.iou}` : "");
const hasLabels = (sample, labels) => Object.entries(labels).every(([key, value]) => sample.labels[key] === value);

/** One monitor's JSON, seen through one window. */
class View {
  constructor(monitor, chosen) {
    const concerns = monitor.findings.filter(({ end }) => !end).sort((a, b) => a.severity.localeCompare(b.severity));
    Object.assign(this, { monitor, concerns, samples: new Map() });
    for (const sample of monitor.samples) {
      if (!this.samples.has(sample.name)) this.samples.set(sample.name, []);
      this.samples.get(sample.name).push(sample);
    }
    const choose = (key, known) => [chosen.get(key), concerns[0]?.[key], known[0]].find((one) => known.includes(one));
    this.window = choose("window", monitor.windows);
    const byVolume = this.all("window_pairs", { window: this.window }).sort((a, b) => b.value - a.value);
    this.allModels = byVolume.map((sample) => sample.labels.model);
    this.model = choose("model", this.allModels.slice(0, MOST_MODELS).sort().concat(this.allModels));
    this.models = [...new Set([this.model, ...this.allModels])].slice(0, Math.min(MOST_MODELS, byVolume.length)).sort();
  }

  all(name, labels = {}) {
    return (this.samples.get(name) ?? []).filter((sample) => hasLabels(sample, labels));
  }

  value(name, labels) {
    return this.all(name, labels)[0]?.value;
  }

  ofModel(model, name, labels = {}) {
    return this.value(name, { window: this.window, model, ...labels });
  }

  /** The gauges, if there are any. Otherwise one variant of the metric has an interval: the one with the same value. */
  intervalOf(model, name, labels) {
    const [value, lower, upper] = ["", "_lower", "_upper"].map((end) => this.ofModel(model, name + end, labels));
    if (lower !== undefined) return { lower, upper };
    const isOf = (one) => one.name === name && hasLabels(one, { model, window: this.window });
    return this.monitor.intervals.find((one) => isOf(one) && Math.abs(one.value - value) <= 1e-9 * Math.abs(value)) ?? {};
  }

  colour(model) {
    return `series-${this.models.indexOf(model)}`;
  }

  link(change) {
    const chosen = { monitor: this.monitor.monitor, window: this.window, model: this.model ?? "", ...change };
    return `#${new URLSearchParams(chosen)}`;
  }
}

// ---- Parts

const note = (text) => html("p", { class: "empty" }, text);
const timeOf = (time) => new Date(time).toLocaleString();
const nameOf = (text) => html("bdi", { class: "name", title: text }, text);
const modelOf = (view, model) => html("span", { class: `model ${view.colour(model)}` }, nameOf(model));
const choice = (href, isChosen, ...content) => html("a", { href, "aria-current": isChosen ? "true" : undefined }, content);

function card(id, title, subtitle, ...content) {
  const heading = html("h2", {}, title, html("small", {}, subtitle));
  return html("section", { id, class: "card" }, heading, html("div", { class: "scrolls" }, content));
}

function table(headings, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", { class: "list" }, html("thead", {}, row("th", headings)), html("tbody", {}, rows.map((cells) => row("td", cells))));
}

// ---- Sections

function monitorTabs(index, findings, chosen) {
  return index.monitors.map(({ name, task }) => {
    const open = findings.filter(({ monitor, end }) => monitor === name && !end).length;
    const flag = open > 0 && html("span", { class: "flag" }, open > 1 ? `${open} findings` : "1 finding");
    return choice(`#${new URLSearchParams({ monitor: name })}`, name === chosen, html("b", {}, nameOf(name)), flag, html("small", {}, task));
  });
}

function findingBanners(view) {
  const banners = view.concerns.slice(0, MOST_ROWS).map(({ severity, model, summary, start }) => {
    const text = model === null ? summary : html("a", { href: view.link({ model }) }, summary);
    return html("p", { class: `concern ${severity}` }, text, html("small", {}, ` since ${timeOf(start)}`));
  });
  const hidden = view.concerns.length - banners.length;
  return [banners, hidden > 0 && note(`and ${hidden} more findings, in the JSON`), view.monitor.learning.map(note)];
}

function closedFindingCard({ findings }) {
  const rows = findings.filter(({ end }) => end).slice(-MOST_ROWS).reverse().map(({ start, end, summary }) => [timeOf(start), timeOf(end), summary]);
  return rows.length > 0 && card("closed", "Closed findings", "", table(["Opened", "Closed", "What"], rows));
}

function stoppedBanners({ stopped }) {
  return Object.entries(stopped).map(([name, cause]) => html("p", { class: "concern" }, nameOf(name), ` has stopped: ${cause}`));
}

/** A warning shows at once, and becomes a finding when the judge next looks. */
function warningBanners({ monitor, concerns }) {
  const texts = monitor.warnings.map((text) => text[0].toUpperCase() + text.slice(1));
  return texts.filter((text) => !concerns.some(({ summary }) => summary === text)).map((text) => html("p", { class: "concern warning" }, text));
}

function choices(view) {
  const group = (title, links) => html("nav", { "aria-label": title }, html("span", {}, title), html("div", {}, links));
  const hidden = view.allModels.length - view.models.length;
  const volume = (model) => html("small", {}, `${count(view.ofModel(model, "window_pairs"))} pairs`);
  return [
    group("Window", view.monitor.windows.map((window) => choice(view.link({ window }), window === view.window, window))),
    view.models.length > 0 &&
      group("Model", view.models.map((model) => choice(view.link({ model }), model === view.model, modelOf(view, model), volume(model)))),
    hidden > 0 && note(`and ${hidden} more with fewer pairs, in the JSON`),
  ];
}

function headlineTile(view, trends, { name, labels }) {
  const rows = view.models.map((model) => {
    const value = view.ofModel(model, name, labels);
    const { lower, upper } = view.intervalOf(model, name, labels);
    const isBad = view.concerns.some((one) => one.severity === "critical" && one.model === model && one.metric === name);
    const interval = lower !== undefined && html("small", { title: "95% interval" }, `${figure(lower)} – ${figure(upper)}`);
    const shown = html("b", { class: isBad ? "bad" : undefined }, figure(value));
    return html("div", { class: `reading model ${view.colour(model)}`, title: model }, shown, interval);
  });
  const lines = trends
    .filter((trend) => trend.name === name && hasLabels(trend, { window: view.window, ...labels }))
    .filter((trend) => view.models.includes(trend.labels.model))
    .map((trend) => ({ points: trend.points, colour: view.colour(trend.labels.model) }));
  const heading = html("h2", {}, titleOf(name), html("small", {}, qualifierOf(labels)));
  return html("section", { class: "card", "data-metric": name }, heading, rows, trendChart(titleOf(name), lines));
}

function curveCards(view, details) {
  const working = (model, name) => view.ofModel(model, name, { average: "micro" }) ?? view.ofModel(model, name);
  const subtitle = details.some((detail) => "class_curves" in detail) ? "all classes pooled" : "dots mark the threshold";
  const kinds = [
    { id: "pr", title: "Precision-recall", axes: ["recall", "precision"], mark: ["recall", "precision"] },
    { id: "roc", title: "ROC", axes: ["fpr", "tpr"], mark: ["false_positive_rate", "recall"] },
  ];
  return kinds.map(({ id, title, axes, mark }) => {
    const drawn = details.filter(({ model, curves }) => view.models.includes(model) && curves?.[id]);
    const curves = drawn.map(({ model, curves }) => {
      const [xs, ys] = axes.map((axis) => curves[id][axis]);
      const points = [...(id === "roc" ? [[0, 0]] : []), ...xs.map((x, at) => [x, ys[at]])];
      return { points, colour: view.colour(model), mark: mark.map((name) => working(model, name)) };
    });
    const [xTitle, yTitle] = id === "pr" ? ["Recall", "Precision"] : ["False positive rate", "True positive rate"];
    return curves.length > 0 && card(id, title, subtitle, curveChart(xTitle, yTitle, curves, id === "roc"));
  });
}

function confusionCard(view, details) {
  const matrix = details.find(({ model }) => model === view.model)?.confusion;
  if (!matrix?.classes.length) return null;
  if (matrix.classes.length <= MOST_CLASSES_IN_MATRIX) {
    return card("confusion", "Confusion", [nameOf(view.model), " · rows are actual, columns predicted"], matrixChart(matrix));
  }
  const cells = matrix.cells ?? matrix.counts.flatMap((row, actual) => row.flatMap((n, predicted) => (n ? [[actual, predicted, n]] : [])));
  const rows = cells
    .map(([actual, predicted, n]) => ({ actual, predicted, n }))
    .filter(({ actual, predicted }) => actual !== predicted)
    .sort((a, b) => b.n - a.n)
    .slice(0, MOST_ROWS)
    .map(({ actual, predicted, n }) => [nameOf(matrix.classes[actual]), nameOf(matrix.classes[predicted]), count(n)]);
  return card("confusion", "Commonest mistakes", nameOf(view.model), table(["Actual", "Predicted", "Count"], rows));
}

function sliceCard(view) {
  const { name, labels } = view.monitor.headline[0];
  const at = { window: view.window, model: view.model };
  const isError = name.endsWith("_error");
  const slices = view.all(`slice_${name}`, { ...at, ...labels }).sort((a, b) => (isError ? b.value - a.value : a.value - b.value));
  if (!slices.length) return null;
  const rows = slices.slice(0, MOST_ROWS).map(({ labels: { slice_by, slice }, value }) => [
    [html("small", {}, nameOf(slice_by)), " ", nameOf(slice)],
    count(view.value("slice_window_pairs", { ...at, slice_by, slice })),
    [bar(isError ? value / slices[0].value : value), figure(value)],
  ]);
  return card("slices", "Worst slices", nameOf(view.model), table(["Slice", "Pairs", titleOf(name)], rows));
}

function classCard(view) {
  const classes = view.all("class_f1", { window: view.window, model: view.model }).sort((a, b) => a.value - b.value);
  const rows = classes.slice(0, MOST_ROWS).map(({ labels, value }) => [
    nameOf(labels.class),
    count(view.value("class_support", labels)),
    ...["class_precision", "class_recall"].map((name) => figure(view.value(name, labels))),
    figure(value),
  ]);
  return rows.length > 0 && card("classes", "Worst classes", nameOf(view.model), table(["Class", "Labels", "Precision", "Recall", "F1"], rows));
}

function unlabelledCard(view) {
  const names = ["predicted_positive_rate", "prediction_psi", "prediction_ks", "estimated_precision", "estimated_recall"];
  const row = (title, name, format) => [title, ...view.models.map((model) => format(view.ofModel(model, name)))];
  const known = names.filter((name) => view.all(name).length);
  const rows = [row("Predictions", "window_predictions", count), ...known.map((name) => row(titleOf(name), name, figure))];
  return card("unlabelled", "Before the labels", "from predictions alone", table(["", ...view.models.map((model) => modelOf(view, model))], rows));
}

function joinCard(view) {
  const row = (title, name, labels) => [title, ...STREAMS.map((stream) => count(view.value(name, { stream, ...labels })))];
  const age = (stream) => {
    const last = view.value("last_record_timestamp_seconds", { stream });
    const now = view.value("stream_timestamp_seconds") ?? last;
    return last === undefined ? "never" : `${duration(Math.max(now - last, 0))} ago`;
  };
  const rows = [
    ...["accepted", "duplicate", "rejected"].map((outcome) => row(titleOf(outcome), "records_total", { outcome })),
    row("Waiting for a match", "waiting_records"),
    row("Never matched", "unmatched_total"),
    ["Latest", ...STREAMS.map(age)],
  ];
  const matched = view.value("label_delay_seconds_count");
  const delay = matched ? `, after ${duration(view.value("label_delay_seconds_sum") / matched)} on average` : "";
  return card("join", "The join", `${count(matched)} matched${delay}`, table(["", ...STREAMS.map(titleOf)], rows));
}

function rejectionCard({ rejections }) {
  const rows = rejections.slice(-MOST_REJECTIONS).reverse().map(({ time, stream, where, field, cause }) => [
    new Date(1000 * time).toLocaleTimeString(),
    stream,
    where,
    [field ? html("code", {}, field) : "the record", ` ${cause}`],
  ]);
  const content = rows.length ? table(["Time", "Stream", "Where", "Why"], rows) : note("None since the start.");
  return card("rejected", "Latest rejections", "", content);
}

function state(index, monitor) {
  if (index.samples.some(({ name, value }) => name === "kafka_up" && !value)) return ["bad", "Kafka is not answering"];
  if (!index.ready) return ["busy", `Starting: ${index.why_not_ready}`];
  const unread = index.samples.reduce((sum, { name, value }) => sum + (name === "kafka_lag_records" ? value : 0), 0);
  const time = monitor?.time ? `Read up to ${new Date(monitor.time).toLocaleString()}` : "Nothing read yet";
  return ["good", unread ? `${time}, ${count(unread)} records behind` : time];
}

// ---- Refreshing

/** What has not changed is left alone, and a link that had the focus gets it back. */
function show(id, ...content) {
  const [old, fresh] = [document.getElementById(id), html("div", {}, content)];
  if (old.innerHTML === fresh.innerHTML) return;
  const focused = [...old.querySelectorAll("a")].indexOf(document.activeElement);
  const scrolled = [...old.querySelectorAll(".scrolls")].map((box) => box.scrollLeft);
  old.replaceChildren(...fresh.childNodes);
  old.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
  old.querySelectorAll(".scrolls").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
}

function showState(kind, text) {
  show("state", html("span", { class: kind }, text));
}

async function get(path) {
  const response = await fetch(`api/v1/${path}`, { signal: AbortSignal.timeout(60000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function load() {
  const [chosen, index] = [new URLSearchParams(location.hash.slice(1)), await get("monitors")];
  const name = (index.monitors.find(({ name }) => name === chosen.get("monitor")) ?? index.monitors[0])?.name;
  if (name === undefined) return { index };
  const path = `monitors/${encodeURIComponent(name)}`;
  const [monitor, { trends }, { findings }] = await Promise.all([get(path), get(`${path}/trends`), get("findings")]);
  const view = new View(monitor, chosen);
  const { details } = await get(`${path}/details?${new URLSearchParams({ window: view.window, class_curves: false })}`);
  return { index, view, trends, details, findings };
}

function draw({ index, view, trends, details, findings }) {
  showState(...state(index, view?.monitor));
  show("stopped", stoppedBanners(index));
  if (!view) return;
  const hasModels = view.models.length > 0;
  show("monitors", monitorTabs(index, findings, view.monitor.monitor));
  show("concerns", warningBanners(view), findingBanners(view));
  show("choices", choices(view));
  show("headline", hasModels ? view.monitor.headline.map((one) => headlineTile(view, trends, one)) : note("No predictions in any window."));
  show("charts", curveCards(view, details), confusionCard(view, details), classCard(view));
  show("tables", sliceCard(view), hasModels && unlabelledCard(view), joinCard(view));
  show("rejections", closedFindingCard(view.monitor), rejectionCard(view.monitor));
}

let timer;
let latestRefresh = 0;

async function refresh() {
  clearTimeout(timer);
  const [own, started] = [++latestRefresh, performance.now()];
  const loaded = await load().catch((error) => ({ error }));
  if (own !== latestRefresh) return;
  // A monitor that is costly to report on is asked less often, and a hidden tab does not ask at all.
  const pause = Math.min(Math.max(LEAST_PAUSE_MS, 5 * (performance.now() - started)), 30000);
  timer = setTimeout(() => document.hidden || refresh(), pause);
  document.body.classList.toggle("stale", "error" in loaded);
  if (loaded.error) showState("bad", `No answer from streameval (${loaded.error.message}); these figures are old`);
  else draw(loaded);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
