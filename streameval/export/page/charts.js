// Elements and SVG charts. Strings become text nodes and never markup, since names come from users' records.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    // The content security policy allows styles to be set one by one, but no style attribute.
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

function line(points, x, y, colour) {
  const places = points.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`);
  return svg("polyline", { class: `line ${colour}`, points: places.join(" ") });
}

export function figure(value) {
  if (value === undefined || value === null) return "–";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 0.001)) return value.toExponential(1);
  return size >= 1000 ? count(value) : value.toFixed(size >= 100 ? 1 : size >= 10 ? 2 : 3);
}

export const count = (value) => (value === undefined ? "–" : Math.round(value).toLocaleString("en"));

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

/** Lines of [time, value] points, each with a `colour`. */
export function trendChart(title, lines) {
  const points = lines.flatMap((one) => one.points);
  const [times, values] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  if (!(first < last)) return html("p", { class: "empty" }, "No trend yet");
  let [low, high] = [Math.min(...values), Math.max(...values)];
  // Without a least range, noise would fill the chart and look like an event.
  const missing = (0.2 * Math.max(Math.abs(low), Math.abs(high)) || 1) - (high - low);
  if (missing > 0) {
    const top = Math.min(high + missing / 2, high <= 1 ? 1 : Infinity);
    [low, high] = [low - missing + (top - high), top];
  }
  const [x, y] = [scale(first, last, 0, 400), scale(low, high, 100, 0)];
  const label = (value) => html("span", {}, Math.abs(value) < 10 ? value.toFixed(2) : figure(value));
  const frame = { viewBox: "0 0 400 100", preserveAspectRatio: "none", role: "img", "aria-label": `Trend of ${title}` };
  return html(
    "div",
    { class: "trend" },
    html("div", { class: "values" }, label(high), label(low)),
    svg("svg", frame, lines.map((one) => line(one.points, x, y, one.colour))),
    html("div", { class: "times" }, html("span", {}, `${duration(last - first)} ago`), html("span", {}, "latest")),
  );
}

/** Curves in the unit square. A curve's `mark` is the point at which its model works. */
export function curveChart(xTitle, yTitle, curves, hasDiagonal) {
  const [x, y] = [scale(0, 1, 46, 388), scale(0, 1, 232, 8)];
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) => [
    svg("line", { class: "grid", x1: x(0), x2: x(1), y1: y(at), y2: y(at) }),
    svg("line", { class: "grid", x1: x(at), x2: x(at), y1: y(0), y2: y(1) }),
    svg("text", { x: x(at), y: y(0) + 15, "text-anchor": "middle" }, at),
    svg("text", { x: x(0) - 6, y: y(at) + 4, "text-anchor": "end" }, at),
  ]);
  const marked = curves.filter(({ mark }) => !mark.includes(undefined));
  return svg(
    "svg",
    { class: "curve", viewBox: "0 0 400 268", role: "img", "aria-label": `${yTitle} against ${xTitle}` },
    ticks,
    svg("text", { x: x(0.5), y: 264, "text-anchor": "middle" }, xTitle),
    svg("text", { transform: `translate(10 ${y(0.5)}) rotate(-90)`, "text-anchor": "middle" }, yTitle),
    hasDiagonal && svg("line", { class: "chance", x1: x(0), y1: y(0), x2: x(1), y2: y(1) }),
    curves.map((one) => line(one.points, x, y, one.colour)),
    marked.map(({ mark, colour }) => svg("circle", { class: `mark ${colour}`, cx: x(mark[0]), cy: y(mark[1]), r: 4.5 })),
  );
}

/** Each cell is shaded by its share of its row. */
export function matrixChart({ classes, counts }) {
  const heading = (name, scope) => html("th", { scope, title: name }, name === "__background__" ? "(none)" : name);
  const rows = counts.map((row, actual) => {
    const total = row.reduce((sum, n) => sum + n, 0) || 1;
    const cell = (n, predicted) =>
      html("td", { class: predicted === actual ? "right" : "wrong", "--share": Math.sqrt(n / total).toFixed(2) }, count(n));
    return html("tr", {}, heading(classes[actual], "row"), row.map(cell));
  });
  const top = html("tr", {}, html("td"), classes.map((name) => heading(name, "col")));
  return html("table", { class: "matrix", "--classes": classes.length }, top, rows);
}

export const bar = (share) => html("span", { class: "bar", "--share": Math.max(0, Math.min(share || 0, 1)).toFixed(3) });
